"""The environments of a run. Benchmarks are set up as the papers have them."""

import copy
import dataclasses
import importlib.util
import inspect
import math
import pickle
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.vector import VectorWrapper

from rl_mind._common import UsageError, derive_seed, require
from rl_mind._shared_collect import stacked
from rl_mind.env import VecEnv, stacked_env

from ._config import EnvConfig, RunConfig, StackConfig

_OUR_ARGUMENTS = {*inspect.signature(VecEnv.__init__).parameters, "seeds", "training"} - {"kwargs"}


def make_env(config: EnvConfig, num_envs: int, use: str) -> VecEnv:
    """The `standard_env` that `config` names, with `num_envs` environments for each of its seeds.

    Each `use`, which is `"train"`, `"eval"` or `"test"`, gets other episodes.
    """
    if taken := _OUR_ARGUMENTS & config.env_kwargs.keys():
        raise UsageError(
            f"--env-kwargs cannot set {min(taken)}, since the run sets an argument of that name. "
            "Give it in gymnasium.register(..., kwargs=...) instead."
        )
    seeds = [derive_seed(seed, use) for seed in seeds_of(config)]
    options = copy.deepcopy(config.env_kwargs) | {"device": getattr(config, "device", "cpu")}
    try:
        return standard_env(config.env, num_envs, seeds, training=use == "train", **options)
    except (TypeError, ValueError, LookupError, AssertionError) as error:
        if not config.env_kwargs or isinstance(error, UsageError):
            raise
        reason = str(error).partition(" was raised from")[0]  # Gymnasium adds all the arguments.
        raise UsageError(
            f"Cannot make {config.env} with --env-kwargs {config.env_kwargs}: {reason}"
        ) from error


def make_tabular_env(config: EnvConfig, num_envs: int, use: str) -> VecEnv:
    """As `make_env`, but with a time limit of 200 steps if the environment has none.

    Raises:
        UsageError: Each copy of the environment draws its own map, so no table can serve them all.
    """
    limit = {"max_episode_steps": register_env(config.env).max_episode_steps or 200}
    env = make_env(dataclasses.replace(config, env_kwargs=limit | config.env_kwargs), num_envs, use)
    if use == "train" and getattr(env.observation_space, "n", math.inf) <= 10_000:
        models = {pickle.dumps(getattr(env.make_copy().unwrapped, "P", None)) for _ in range(3)}
        if len(models) > 1:
            raise UsageError(
                f"Each {config.env} draws a map of its own. Fix one with --env-kwargs."
            )
    return env


def seeds_of(config: RunConfig) -> Sequence[int]:
    return config.each_seed if isinstance(config, StackConfig) else [config.seed]


def standard_env(
    env_name: str,
    num_envs: int,
    seeds: Iterable[SupportsIndex],
    *,
    training: bool = False,
    device: torch.device | str = "cpu",
    **kwargs: Any,
) -> VecEnv:
    """A `stacked_env` whose images keep their dtype, and which knows Atari and MinAtar too.

    An Atari game gets ale-py's vector environment with the usual preprocessing: four grey frames of
    84×84, each the brighter of the last two of four, up to 30 idle frames at a start, and sticky
    actions if its id has them. For `training`, its rewards are clipped to ±1. Otherwise FIRE is
    pressed after each lost life, since some games wait for that. `kwargs` go to the environment.
    """
    spec = register_env(env_name)
    if not is_atari(env_name):
        return stacked_env(env_name, num_envs, seeds, device=device, keep_dtype="images", **kwargs)

    games = {x.kwargs["game"]: x.id for x in gym.registry.values() if x.namespace == "ALE"}
    newest = games[spec.kwargs["game"]]  # Only those ids have a vector environment.

    def make(each: list[int]) -> VecEnv:
        usual = {
            "repeat_action_probability": spec.kwargs["repeat_action_probability"],
            "reward_clipping": training,
            "autoreset_mode": "NextStep" if training else "SameStep",
        }
        envs = gym.make_vec(newest, len(each), **(usual | kwargs))
        options: dict[str, Any] = {"same_step_reset": True, "keep_dtype": True, "device": device}
        envs = envs if training else _FireAfterLostLife(envs)
        return VecEnv.from_vector(envs, seed=each, **options)

    return stacked(make, num_envs, seeds)


def register_env(env_name: str) -> EnvSpec:
    """Import what registers an id, and return its spec.

    That is `myenv` for `myenv:Point-v0`, or the library for GridWorld, Atari or MinAtar.
    """
    module, _, env_id = env_name.rpartition(":")
    if env_id not in gym.registry and importlib.util.find_spec("rl_mind.envs"):
        importlib.import_module("rl_mind.envs")
    if module.endswith(".py") or not all(map(str.isidentifier, (module or "_").split("."))):
        raise UsageError(f"{env_name} must name a module, with no folder or .py: myenv:Point-v0.")
    if module:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
            raise UsageError(
                f"{env_name} needs {module}.py in the current folder, or an installed {module}."
            ) from None
    elif env_id.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        _library("minatar.gym", env_name).register_envs()
    elif env_id.startswith("ALE/") or "NoFrameskip-" in env_id:
        _library("ale_py", env_name)
    elif env_id not in gym.registry and importlib.util.find_spec("ale_py"):
        _library("ale_py", env_name)  # It may be such as Breakout-v4.
    namespace, name, version = parse_env_id(env_id)
    latest = find_highest_version(namespace, name) if version is None else version
    return gym.spec(get_env_id(namespace, name, latest))


def is_atari(env_name: str) -> bool:
    """Whether an id is one of ale-py's, such as `ALE/Pong-v5` or `BreakoutNoFrameskip-v4`."""
    return str(register_env(env_name).entry_point).startswith("ale_py.")


class _FireAfterLostLife(VectorWrapper):
    """An actor that never fires would wait there until the time limit, half an hour of play."""

    _PRESSES = 3  # Sticky actions may swallow one.

    def __init__(self, envs: Any) -> None:
        super().__init__(envs)
        names = [action.name for action in envs.ale.get_action_set()]
        self._fire = names.index("FIRE") if "FIRE" in names else None

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**options)
        self._lives, self._presses = np.array(info["lives"]), np.zeros(self.num_envs, int)
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._fire is not None:
            actions = np.where(self._presses > 0, self._fire, actions)
        outcome = self.env.step(actions)
        lives = np.array(outcome[4]["lives"])
        self._presses = np.where(lives < self._lives, self._PRESSES, self._presses - 1)
        self._lives = lives
        return outcome


def _library(module: str, env_name: str) -> Any:
    try:
        return require(module, env_name)
    except ImportError as error:
        raise UsageError(str(error)) from error

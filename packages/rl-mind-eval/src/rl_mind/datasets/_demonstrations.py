"""An expert's steps: recording them, and loading them to fit an environment."""

import os
import re
from pathlib import Path
from typing import Any

import torch
from gymnasium import Space, spaces
from torch import Tensor

from rl_mind._common import UsageError
from rl_mind._shared_collect import action_converter, batch_rows, observation_converter
from rl_mind._shared_core import AnyActor, Tree, keyed_items, map_tensors, named_tensors, tuple_key
from rl_mind.collectors import EpisodeCollector
from rl_mind.core import Action
from rl_mind.data import Episode, Rollout, Transitions, load_dataset
from rl_mind.datasets._minari import ID, from_minari
from rl_mind.env import VecEnv, VecEnvLike
from rl_mind.evaluation._measuring import Evaluating, measuring


def record_episodes(
    env: VecEnvLike[Tree], actor: AnyActor[Action, Any], n_episodes: int
) -> list[Episode[Action, Any]]:
    """Play `n_episodes` as an evaluation would: with `actor.act`, and in eval mode."""
    with measuring(actor):
        return EpisodeCollector(env, Evaluating(actor)).collect(n_episodes)


def load_demonstrations(
    source: str | os.PathLike[str], env: VecEnv[Any]
) -> Transitions[Action, Any]:
    """All the steps `[N, ...]` of a dataset, with the dtypes and the device of those of `env`.

    Args:
        source: A file that `save_dataset` has written, of episodes, transitions or a rollout. If
            there is no such file, the id of a local Minari dataset.
        env: The learner's environment.

    Raises:
        UsageError: The dataset cannot be read, or does not fit the spaces of `env`.
    """
    try:
        return _fitted(_transitions(_read(os.fspath(source), env)), env).to(env.device)
    except (OSError, ImportError, TypeError, ValueError) as error:
        raise UsageError(f"Cannot use the demonstrations {source}: {error}") from error


def _read(source: str, env: VecEnv[Any]) -> object:
    if Path(source).is_file():
        return load_dataset(source)
    if not re.fullmatch(ID, source):
        raise ValueError("there is no such file, and a Minari id looks like cartpole/expert-v0.")
    try:
        return from_minari(source, keep_dtype=env.keep_dtype)
    except FileNotFoundError:
        raise ValueError(
            f"no file has that name. For a public dataset: minari download {source}"
        ) from None


def _transitions(data: Any) -> Transitions[Action, Any]:
    if isinstance(data, list) and data:
        data = Transitions.cat([episode.transitions() for episode in data])
    elif isinstance(data, Rollout):
        data = data.flatten() if data.reward.ndim == 2 else data
    if not isinstance(data, Transitions | Rollout) or not len(data):
        raise ValueError(f"it must hold episodes, transitions or a rollout, but holds {data!r}.")
    return Transitions(
        data.obs, Action(data.action.value), data.reward, data.next_obs, data.terminated
    )


def _check_values(obs: Any, space: Space[Any]) -> None:
    """Refuse observations on another scale, such as pixels from 0 to 1 where bytes are due."""
    if isinstance(space, spaces.Dict | spaces.Tuple) and not isinstance(obs, Tensor):
        parts = (
            space.spaces
            if isinstance(space, spaces.Dict)
            else {tuple_key(n): x for n, x in enumerate(space)}
        )
        for key, part in parts.items():
            _check_values(keyed_items(obs)[key], part)
    elif not (isinstance(space, spaces.Box) and space.dtype.kind == "f"):
        action_converter(space, len(obs), "their observations")(obs)  # Whole, and within bounds.
    else:
        # Floats often stray a little beyond their space, but not by ten times its width.
        slack = 10 * (space.high.astype(float) - space.low) if obs.is_floating_point() else 0
        values = obs.numpy(force=True)
        if ((values < space.low - slack) | (values > space.high + slack)).any():
            raise ValueError(f"their observations lie outside {space}. Scale them.")


def _fitted(steps: Transitions[Action, Any], env: VecEnv[Any]) -> Transitions[Action, Any]:
    space = env.observation_space
    model = observation_converter(space, env.keep_dtype)(batch_rows(space, [space.sample()]))
    wanted, found = (
        {name: list(tensor.shape[1:]) for name, tensor in named_tensors(obs, "obs")}
        for obs in (model, steps.obs)
    )
    if wanted != found:
        raise ValueError(f"they have {found}, and {env.env_name} gives {wanted}. Check --env.")
    if env.is_continuous and not any(x.is_floating_point() for _, x in named_tensors(steps.action)):
        raise ValueError(
            f"their actions are discrete, unlike those of {env.env_name}. Check --env."
        )
    _check_values(steps.obs, space)
    _check_values(steps.next_obs, space)
    arrays = action_converter(env.action_space, len(steps), "their actions")(steps.action.value)
    action = Action(observation_converter(env.action_space)(arrays))

    def like_model(obs: Any) -> Any:
        columns = dict(named_tensors(obs))
        ordered = iter([columns[name] for name, _ in named_tensors(model)])
        return map_tensors(lambda tensor: next(ordered).to(tensor.dtype), model)

    obs, next_obs = like_model(steps.obs), like_model(steps.next_obs)
    return Transitions(
        obs, action, steps.reward.to(torch.get_default_dtype()), next_obs, steps.terminated
    )

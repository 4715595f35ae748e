"""Getting the best actor back from a run's folder."""

import dataclasses
import os
import pickle
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, overload

import torch
from torch import nn

from rl_mind import checkpoint
from rl_mind._common import UsageError, seed_everything
from rl_mind._shared_core import generators_preserved
from rl_mind.data import save_dataset
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.evaluation._best_actor import rebuild, saved_form
from rl_mind.notebook import outputs_directory

from ._config import EnvConfig, RunConfig, StackConfig
from ._folder import BEST, CHECKPOINT, CONFIG, best_of, newest_first, stored_settings
from ._migration import best_for
from ._result import TEST_EPISODES, check_can_record, played_returns
from ._script import script_of
from ._settings import config_from
from ._standard import make_env

ModuleT = TypeVar("ModuleT", bound=nn.Module)


@overload
def load_best(
    folder: str | os.PathLike[str], *, seed: int | None = None, trust: bool = False
) -> Any: ...
@overload
def load_best(
    folder: str | os.PathLike[str], like: ModuleT, *, seed: int | None = None
) -> ModuleT: ...
def load_best(
    folder: str | os.PathLike[str],
    like: nn.Module | None = None,
    *,
    seed: int | None = None,
    trust: bool = False,
) -> Any:
    """Return the best actor of a run, finished or not, in eval mode. No global generator moves.

    Args:
        folder: The run's folder.
        like: An actor built as the run's was; the best one is then a copy of it. Without it, the
            folder's `script.py` is run, for its `Config`, its `make_actor` and any `make_env`.
        seed: Which member of a stack to take, as an ordinary module. By default, the first.
        trust: Run the script even if it is neither an example nor from one of your own runs.
    """
    folder = Path(folder)
    if like is not None:
        return _best_like(like, folder, seed)
    settings = stored_settings(folder)
    with generators_preserved(), script_of(folder, settings, trust) as script:
        config = _config_of(script, settings, seed)
        with _test_env(script, config, 1) as env:
            return _best_like(script.make_actor(config, env), folder, seed)


def play(
    folder: str | os.PathLike[str] | None = None,
    *,
    episodes: int = TEST_EPISODES,
    video: bool = False,
    seed: int | None = None,
    save: str | os.PathLike[str] | None = None,
    minari: str | None = None,
    trust: bool = False,
) -> dict[str, float]:
    """Test a run's best actor, as `rl-mind play` does, and return `mean_return` and `episodes`.

    It runs the folder's `script.py`, as `load_best` does, and plays the run's own test episodes.

    Args:
        folder: The run's folder. By default, the one under `outputs/` that was saved last.
        episodes: How many to play.
        video: Also record one, as an mp4 under the folder's `videos/`.
        seed: Which member of a stack plays. By default, the first.
        save: A new file in which to keep the episodes, as `save_dataset` does.
        minari: The id of a new local Minari dataset in which to keep them.
        trust: As for `load_best`.
    """
    if episodes < 1:
        raise UsageError(f"--episodes must be 1 or more, got {episodes}.")
    _check_can_keep(save, minari)
    folder = _latest_run() if folder is None else Path(folder)
    settings = stored_settings(folder)
    with generators_preserved(), script_of(folder, settings, trust) as script:
        config = _config_of(script, settings, seed)
        seed_everything(config.seed)
        with _test_env(script, config, episodes) as env:
            actor = _best_like(script.make_actor(config, env), folder, seed)
            if video:
                check_can_record(env)
            if save is None and minari is None:
                mean = played_returns(actor, env).mean().item()
            else:
                mean = _play_and_keep(actor, env, save, minari)
            summary = {"mean_return": round(mean, 6), "episodes": episodes}
            if video:
                evaluator = Evaluator(env, every=0, run_dir=folder)
                evaluator.best_actor = actor
                evaluator.visualize_best(video=True)
    return summary


def _check_can_keep(file: str | os.PathLike[str] | None, minari: str | None) -> None:
    if file is not None and Path(file).exists():
        raise UsageError(f"--save {file} already exists. Choose another name.")
    if minari is not None:
        from rl_mind.datasets._minari import check_new_id

        try:
            check_new_id(minari)
        except (ImportError, ValueError) as error:
            raise UsageError(f"Cannot keep the episodes: {error}") from error


def _play_and_keep(
    actor: Any, env: VecEnv[Any], file: str | os.PathLike[str] | None, minari: str | None
) -> float:
    from rl_mind.datasets import record_episodes, to_minari

    episodes = record_episodes(env, actor, env.num_envs)
    try:
        if file is not None:
            save_dataset(file, episodes)
        if minari is not None:
            to_minari(minari, episodes, env)
    except Exception as error:
        if file is not None and Path(file).is_file():  # Or it would refuse the corrected command.
            Path(file).unlink()
        raise UsageError(f"Cannot keep the episodes: {error}") from error
    return sum(episode.cumulated_reward for episode in episodes) / len(episodes)


def _latest_run() -> Path:
    for folder in newest_first(outputs_directory().rglob("*")):
        print(f"Playing {folder}", file=sys.stderr)
        return folder
    raise UsageError(f"There is no run under {outputs_directory()}. Train one, or name its folder.")


def _best_like(actor: ModuleT, folder: Path, seed: int | None) -> ModuleT:
    saved, is_stack = None, any(folder.glob(best_of("*")))
    path = folder / (best_of(seed) if is_stack and seed is not None else BEST)
    if seed is not None and not (path.exists() if is_stack else seed == _first_seed(folder)):
        raise UsageError(f"{folder} has no best actor of seed {seed}. See its {CONFIG}.")
    # Unlike best.pt, the checkpoint also has an actor's plain attributes.
    if (folder / CHECKPOINT).exists() and not is_stack:
        saved = checkpoint.read(folder / CHECKPOINT, "evaluator")["best_actor"]
    elif path.exists():
        try:
            weights = torch.load(path, "cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            raise UsageError(f"{path} is damaged. Use another copy of it.") from None
        saved = saved_form(actor) | {"weights": weights}
    if saved is None:
        raise UsageError(f"{folder} holds no best actor. Train until an evaluation has been saved.")
    best: ModuleT | None = rebuild(best_for(actor, saved), [actor])
    if best is None:
        raise UsageError(
            f"The best actor in {folder}, a {saved['class']}, differs from this "
            f"{type(actor).__name__} in its class or its layers. Build it as the run did."
        )
    return best.eval()


def _first_seed(folder: Path) -> object:
    settings = stored_settings(folder)
    listed = settings.get("seeds")
    return listed[0] if isinstance(listed, list) and listed else settings.get("seed")


def _test_env(script: ModuleType, config: RunConfig, num_envs: int) -> VecEnv[Any]:
    if hasattr(script, "make_env"):
        env: VecEnv[Any] = script.make_env(config, num_envs, "test")
        return env
    if not isinstance(config, EnvConfig):
        raise UsageError(
            f"{script.__file__} does not say how to build the environment: it lacks make_env. "
            "Build the actor in Python, and call rl_mind.experiment.load_best(folder, like=actor)."
        )
    return make_env(config, num_envs, "test")


def _config_of(script: ModuleType, settings: Mapping[str, object], seed: int | None) -> RunConfig:
    """The settings with which the run's script builds one member alone."""
    config: RunConfig = config_from(script.Config, settings)
    if isinstance(config, StackConfig):
        seed = config.each_seed[0] if seed is None else seed
        config = dataclasses.replace(config, seed=seed, seeds=1)
    return config

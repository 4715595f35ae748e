"""Getting the best actor back from a run's folder."""

import contextlib
import dataclasses
import os
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, overload

import torch
from torch import nn

from rl_mind import checkpoint
from rl_mind._common import UsageError
from rl_mind._shared_core import generators_preserved, reseed_generators
from rl_mind.data import save_dataset
from rl_mind.datasets import record_episodes, to_minari
from rl_mind.datasets._minari import check_new_id
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.evaluation._best_actor import rebuild, saved_form
from rl_mind.notebook import outputs_directory
from rl_mind.runs._config import EnvConfig, StackConfig, seeds_in
from rl_mind.runs._folder import BEST, CHECKPOINT, CONFIG, best_of, newest_first, stored_settings
from rl_mind.runs._migration import best_for
from rl_mind.runs._result import TEST_EPISODES, check_can_record, played_returns
from rl_mind.runs._script import script_of
from rl_mind.runs._settings import config_from
from rl_mind.runs._standard import make_env

from ._finding import find
from ._naming import best_evaluation, ranked_by_task

StrPath = str | os.PathLike[str]
ModuleT = TypeVar("ModuleT", bound=nn.Module)


@overload
def load_best(folder: StrPath, *, seed: int | None = None, trust: bool = False) -> Any: ...
@overload
def load_best(folder: StrPath, like: ModuleT, *, seed: int | None = None) -> ModuleT: ...
def load_best(
    folder: StrPath, like: nn.Module | None = None, *, seed: int | None = None, trust: bool = False
) -> Any:
    """Return the best actor of a run, finished or not, in eval mode. No global generator moves.

    Args:
        folder: The run's folder. That of a study stands for the best seed of its best setting.
        like: An actor built as the run's was; the best one is then a copy of it. Without it, the
            folder's `script.py` is run, for its `Config`, its `make_actor` and any `make_env`.
        seed: Which member of a stack to take, as an ordinary module. By default, the first.
        trust: Run the script even if it is neither an example nor from one of your own runs.
    """
    folder, seed = _chosen(Path(folder), seed)
    if like is not None:
        return _best_like(like, folder, seed)
    with _best_and_test_env(folder, 1, seed, trust) as (actor, _):
        return actor


def play(
    folder: StrPath | None = None,
    *,
    episodes: int = TEST_EPISODES,
    video: bool = False,
    seed: int | None = None,
    save: StrPath | None = None,
    minari: str | None = None,
    trust: bool = False,
) -> dict[str, float]:
    """Test a run's best actor, as `rl-mind play` does, and return `mean_return` and `episodes`.

    It runs the folder's `script.py`, as `load_best` does, and plays the run's own test episodes.

    Args:
        folder: As for `load_best`. By default, the run under `outputs/` that was saved last.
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
    folder, seed = _chosen(_latest_run() if folder is None else Path(folder), seed)
    with _best_and_test_env(folder, episodes, seed, trust) as (actor, env):
        if video:
            check_can_record(env)
        if save is None and minari is None:
            mean = played_returns(actor, env).mean().item()
        else:
            mean = _play_and_keep(actor, env, save, minari)
        if video:
            evaluator = Evaluator(env, every=0, run_dir=folder)
            evaluator.best_actor = actor
            evaluator.visualize_best(video=True)
    return {"mean_return": round(mean, 6), "episodes": episodes}


@contextlib.contextmanager
def _best_and_test_env(
    folder: Path, num_envs: int, seed: int | None, trust: bool
) -> Iterator[tuple[Any, VecEnv[Any]]]:
    """Both as the run's script builds them, for one member alone."""
    settings = stored_settings(folder)
    with generators_preserved(), script_of(folder, settings, trust) as script:
        config = config_from(script.Config, settings)
        if isinstance(config, StackConfig):
            member = config.each_seed[0] if seed is None else seed
            config = dataclasses.replace(config, seed=member, seeds=1)
        if not (hasattr(script, "make_env") or isinstance(config, EnvConfig)):
            raise UsageError(
                f"{script.__file__} does not say how to build the environment: it lacks make_env. "
                "Build the actor in Python, and call "
                "rl_mind.experiment.load_best(folder, like=actor)."
            )
        reseed_generators(config.seed)
        with getattr(script, "make_env", make_env)(config, num_envs, "test") as env:
            yield _best_like(script.make_actor(config, env), folder, seed), env


def _check_can_keep(file: StrPath | None, minari: str | None) -> None:
    if file is not None and Path(file).exists():
        raise UsageError(f"--save {file} already exists. Choose another name.")
    if minari is not None:
        try:
            check_new_id(minari)
        except (ImportError, ValueError) as error:
            raise UsageError(f"Cannot keep the episodes: {error}") from error


def _play_and_keep(actor: Any, env: VecEnv[Any], file: StrPath | None, minari: str | None) -> float:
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


def _chosen(folder: Path, seed: int | None) -> tuple[Path, int | None]:
    """A run's own folder and `seed`; or those of a study's best run, by its evaluations."""
    if (folder / CONFIG).exists() or not any(folder.glob(f"**/seed*/{CONFIG}")):
        return folder, seed
    winners = [groups[0] for groups in ranked_by_task(find([folder])).values()]
    if len(winners) != 1:
        best = ", or ".join(str(group.source.parent) for group in winners)
        advice = f"has several tasks. Choose one, such as {best}" if best else "has no finished run"
        raise UsageError(f"The study in {folder} {advice}.")
    runs = [x for x in winners[0].runs.values() if seed in (None, x.seed)]
    if not runs or (run := max(runs, key=best_evaluation)).folder is None:
        raise UsageError(f"The best setting, {winners[0].name}, has no run folder of that seed.")
    print(
        f"The best setting is {run.name}. Taking seed {run.seed} of {run.folder}", file=sys.stderr
    )
    return run.folder, run.seed


def _latest_run() -> Path:
    for folder in newest_first(outputs_directory().rglob("*")):
        print(f"Playing {folder}", file=sys.stderr)
        return folder
    raise UsageError(f"There is no run under {outputs_directory()}. Train one, or name its folder.")


def _best_like(actor: ModuleT, folder: Path, seed: int | None) -> ModuleT:
    saved, is_stack = None, any(folder.glob(best_of("*")))
    path = folder / (best_of(seed) if is_stack and seed is not None else BEST)
    if seed is not None and not (
        path.exists() if is_stack else seed == seeds_in(stored_settings(folder))[0]
    ):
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

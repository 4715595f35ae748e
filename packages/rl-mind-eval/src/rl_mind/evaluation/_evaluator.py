"""`Evaluator`: measures an actor during training, and keeps the best one."""

import copy
import inspect
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, Literal, Protocol

import numpy as np
import torch
from torch import Tensor

import rl_mind._shared_collect as collect
import rl_mind._shared_core as core
from rl_mind._shared_collect import DEFAULT_MAX_STEPS, InfoKeys, InfoReader
from rl_mind._shared_core import ActT, AnyActor, MixingError, StateDict, Tree
from rl_mind.core import RecurrentActor
from rl_mind.env import VecEnvLike
from rl_mind.evaluation._best_actor import ActorT, rebuild, saved_form
from rl_mind.evaluation._copying import copy_actor
from rl_mind.evaluation._measuring import measuring, refuse_nan
from rl_mind.evaluation._play import Played, play_episodes
from rl_mind.evaluation._results import EvalResult, History
from rl_mind.evaluation._video import visualize
from rl_mind.rendering import Trimmer

Score = Callable[[EvalResult], float]


class ScalarWriter(Protocol):
    """The part of TensorBoard's `SummaryWriter` that the evaluator uses."""

    def add_scalar(self, tag: str, value: float, step: int, /) -> object: ...


class Evaluator(Generic[ActT, ActorT]):
    """Plays an episode in each environment with `actor.act`, in eval mode, and keeps the best.

    The global random generators are put back afterwards, so evaluating never changes training.
    To a type checker, `best_actor` is an `Actor`, or a `Mine` in an `Evaluator[Action, Mine]`.

    Args:
        env: The environment to evaluate in. It is best not the training one.
        every: The number of training steps between evaluations.
        run_dir: Where `visualize_best` puts its videos.
        writer: A TensorBoard writer, for `eval/reward` and `eval/<metric>`.
        fixed_starts: Use the same start states at every evaluation.
        max_steps: An episode that lasts longer raises an error, rather than never returning.
        cut: Cut such an episode instead, with a warning, and count its rewards so far.
        metrics: Gives extra numbers about the actor, by name, to store with each result. It is
            called after all episodes. For numbers from their `info`, use `info_keys`.
        score: Ranks the results to pick the best actor. By default, their mean return.
        ties: Which of two actors with equal scores is the best. The first to get full marks on a
            few episodes is often still fragile, so the examples keep the `"latest"`.
        info_keys: The keys of `info` to read at each episode's last step, as for
            `VecEnv.observe_info`. The mean of each that is a number becomes a metric.

    Attributes:
        history: The results of `run_if_needed`, in order.
        best_reward: The mean return of `best_actor`; `-inf` at first.
    """

    _ties, _cut = "earliest", False  # For pickles made before there was a choice.
    _info_reader: InfoReader | None = None
    _knows_members = False
    _seeds: Sequence[int] = ()  # Those of a stack of several.
    _played: Played | None = None  # By the last `run`, whose callers get only the returns.

    def __init__(
        self,
        env: VecEnvLike[Tree],
        every: int,
        run_dir: Path | str | None = None,
        writer: ScalarWriter | None = None,
        *,
        fixed_starts: bool = False,
        max_steps: int = DEFAULT_MAX_STEPS,
        cut: bool = False,
        metrics: Callable[[Any], Mapping[str, float]] | None = None,
        score: Score | None = None,
        ties: Literal["earliest", "latest"] = "earliest",
        info_keys: InfoKeys = (),
    ) -> None:
        collect.check_not_vector_env(env)
        if info_keys:
            if not hasattr(env, "info"):
                raise TypeError(f"info_keys needs {type(env).__name__} to have VecEnv's info")
            self._info_reader = InfoReader(info_keys)
        if ties not in ("earliest", "latest"):
            raise ValueError(f'ties must be "earliest" or "latest", got {ties!r}')
        if not every >= 0:
            raise ValueError(f"every must be a number of steps, 0 or more; got {every!r}")
        self.env = env
        self.every = every
        self.run_dir = None if run_dir is None else Path(run_dir)
        self.writer = writer
        self.history: list[EvalResult] = History()
        self.best_reward = -math.inf
        self._max_steps, self._cut = core.whole_number("max_steps", max_steps), cut
        self._measure_metrics, self._score_of, self._ties = metrics, score, ties
        self._start_seed = _start_seed(env) if fixed_starts else None
        self._best_actor: ActorT | None = None
        self._saved_best: StateDict | None = None  # Loaded weights that await an actor.
        self._best_score = -math.inf
        self._last_eval_step = 0
        self._runs_done = 0

    @property
    def best_actor(self) -> ActorT | None:
        """A copy of the actor at its best evaluation, or `None` before the first."""
        if self._saved_best is not None:
            raise RuntimeError(
                f"the best {self._saved_best['class']} was loaded as weights only. Load an actor "
                "of that class in the same checkpoint.load call, or pass one to run_if_needed."
            )
        return self._best_actor

    @best_actor.setter
    def best_actor(self, actor: ActorT | None) -> None:
        self._best_actor, self._saved_best = actor, None

    def run(self, actor: AnyActor[ActT, Any]) -> Tensor:
        """Play a fresh episode in each environment, and return the float32 returns `[num_envs]`."""
        env: Any = self.env
        if self._start_seed is not None and collect.is_collecting(env):
            raise ValueError(
                "fixed_starts reseeds the environment at every evaluation, so a collector that "
                "shares it would replay the same starts. Give the evaluator a VecEnv of its own."
            )
        refuse_nan(actor)
        collect.claim(env, self)
        # Each evaluation gets random numbers of its own, for an actor that samples.
        with measuring(actor, stream=self._runs_done):
            obs = env.reset() if self._start_seed is None else env.reset(seed=self._start_seed)
            played = play_episodes(env, obs, actor, self._max_steps, self._cut, self._info_reader)
        self._runs_done, self._played = self._runs_done + 1, played
        return played.returns

    def evaluate(self, actor: AnyActor[ActT, Any]) -> EvalResult:
        """As `run`, with the episodes' lengths and final info, and the metrics."""
        self._check_members(actor)
        return self._results_at(self._last_eval_step, actor)[0]

    def run_if_needed(self, steps: int, actor: ActorT | RecurrentActor[ActT]) -> EvalResult | None:
        """Evaluate and record, if `every` steps have passed since the last time; else `None`."""
        if self._saved_best is not None:
            self.after_load({"actor": actor})
        if not self._knows_members:  # At the first call, which comes before much training.
            self._check_members(actor)
        if steps - self._last_eval_step < self.every:
            return None
        pooled, results = self._results_at(core.whole_number("steps", steps, minimum=0), actor)
        scores = list(map(self._checked_score, results))
        wins = [
            score > to_beat or (score == to_beat and self._ties == "latest")
            for score, to_beat in zip(scores, self._scores_to_beat(), strict=True)
        ]
        pooled = replace(pooled, is_best=any(wins))
        results = [replace(x, is_best=won) for x, won in zip(results, wins, strict=True)]
        best, earlier = self._new_best(actor, wins) if any(wins) else None, len(self.history)

        def record() -> None:
            for history, result in zip(self._own_histories(), results, strict=True):
                history[earlier:] = [result]
            self.history[earlier:], self._last_eval_step = [pooled], pooled.step
            if best is not None:
                means = [best_of(history) for history in self._own_histories()]
                self.best_actor, self.best_reward = best, sum(means) / len(means)
                self._best_score = scores[0]

        core.complete(record)  # All of it, even if Ctrl-C breaks in.
        if self.writer is not None:
            by_seed = {f"/seed-{seed}": x for seed, x in zip(self._seeds, results, strict=False)}
            for suffix, result in ({"": pooled} | by_seed).items():
                for name, value in {**result.metrics, "reward": result.mean}.items():
                    self.writer.add_scalar(f"eval/{name}{suffix}", value, result.step)
        return pooled

    def visualize_best(
        self,
        video: bool = False,
        seed: int = 0,
        trimmer: Trimmer | None = None,
        fps: int = 30,
        width: str = "400px",
    ) -> Path | None:
        """Show an episode of the best actor.

        In a notebook this is a player. With `video=True`, or in a script, it is an mp4 under
        `run_dir/videos`.
        """
        if self.best_actor is None:
            raise RuntimeError("there is no best actor yet: call run_if_needed during training")
        return visualize(self.best_actor, self.env, self.run_dir, video, seed, trimmer, fps, width)

    def state_dict(self) -> StateDict:
        """The history, the best actor's weights and the environment."""
        best = None if self._best_actor is None else saved_form(self._best_actor)
        return {
            "fixed_starts": self._start_seed is not None,
            "start_seed": self._start_seed,
            "env": collect.env_state(self.env),
            "history": [dict(vars(result)) for result in self.history],
            "best_actor": self._saved_best or best,
            "best_reward": self.best_reward,
            "best_score": self._best_score,
            "last_step": self._last_eval_step,
            "runs": self._runs_done,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on where the saved evaluator stopped."""
        core.check_settings(self, state, fixed_starts=self._start_seed is not None)
        history = History(EvalResult(**result) for result in copy.deepcopy(state["history"]))
        keys = ("start_seed", "best_actor", "best_reward", "best_score", "last_step", "runs")
        seed, best, reward, score, last_step, runs = copy.deepcopy([state[key] for key in keys])
        collect.load_env_state(self.env, state["env"])
        self.history, self._start_seed = history, seed
        self.best_reward, self._best_score = reward, score
        self._last_eval_step, self._runs_done = last_step, runs
        previous, self._best_actor, self._saved_best = self._best_actor, None, best
        self.after_load({"previous": previous})

    def after_load(self, objects: Mapping[str, object]) -> None:
        """Called by `checkpoint.load`: rebuild `best_actor` from an actor of its class."""
        if self._saved_best is not None:
            candidates = [*objects.values(), *(getattr(x, "actor", None) for x in objects.values())]
            actor = rebuild(self._saved_best, candidates)
            if actor is not None:
                self.best_actor = actor

    def _check_members(self, actor: object) -> None:
        if (members := collect.members_of(self.env, actor)) > 1:
            raise MixingError(
                f"a plain Evaluator would pool the returns of the {members} seeds of this stack. "
                "Use StackedEvaluator(stack, env, every)."
            )
        self._knows_members = True

    def _own_histories(self) -> list[list[EvalResult]]:
        """That of each seed."""
        return [self.history]

    def _scores_to_beat(self) -> list[float]:
        return [self.best_reward if self._score_of is None else self._best_score]

    def _new_best(self, actor: Any, wins: list[bool]) -> Any:
        return copy_actor(actor)

    def _checked_score(self, result: EvalResult) -> float:
        score = result.mean if self._score_of is None else float(self._score_of(result))
        if math.isnan(score) or math.isnan(result.mean):
            raise ValueError(
                f"the evaluation at step {result.step} scored NaN, from the returns "
                f"{result.rewards.tolist()} and the metrics {result.metrics}"
            )
        return score

    def _results_at(self, steps: int, actor: Any) -> tuple[EvalResult, list[EvalResult]]:
        """The result of all episodes, and that of each seed's."""
        self._played, size = None, len(self._own_histories())
        rewards = torch.as_tensor(self.run(actor), device="cpu").detach().clone()
        played, metrics = self._played, self._metrics_of(actor, size)

        def result_of(rows: slice) -> EvalResult:
            means = {name: sum(x[rows]) / len(x[rows]) for name, x in metrics.items()}
            own = rewards[rows].clone() if size > 1 else rewards
            if played is None or played.returns.shape != rewards.shape:
                return EvalResult(steps, own, False, metrics=means)  # A subclass has played.
            lengths = played.lengths[rows].clone()
            info = {key: values[rows].clone() for key, values in played.final_info.items()}
            numbers = {key: float(x.double().mean()) for key, x in info.items() if x.ndim == 1}
            means = numbers | means
            return EvalResult(steps, own, False, metrics=means, lengths=lengths, final_info=info)

        pooled = result_of(slice(None))
        if size == 1:
            return pooled, [pooled]
        return pooled, [result_of(slice(n, None, size)) for n in range(size)]

    def _metrics_of(self, actor: Any, size: int) -> dict[str, list[float]]:
        """By name, a number for each seed."""
        if self._measure_metrics is None:
            return {}
        with measuring(actor), collect.info_withheld(self.env):
            measured = self._measure_metrics(actor)
        metrics = {}
        for name, value in measured.items():
            values = value.tolist() if hasattr(value, "tolist") else value
            metrics[name] = [float(x) for x in np.ravel(values)]
            if len(metrics[name]) != size:
                raise ValueError(f"metrics must give {size} numbers for {name!r}: {value}")
        return metrics


def best_of(history: Sequence[EvalResult], score: Score | None = None) -> float:
    """The score, by default the mean return, of the best result; `-inf` if there is none."""
    best = next((result for result in reversed(history) if result.is_best), None)
    return -math.inf if best is None else best.mean if score is None else float(score(best))


def _start_seed(env: VecEnvLike[Tree]) -> list[int] | int:
    parameters = inspect.signature(env.reset).parameters.values()
    if not any(x.name == "seed" or x.kind is x.VAR_KEYWORD for x in parameters):
        raise TypeError(f"fixed_starts needs {type(env).__name__}.reset to take a seed argument")
    seeds = getattr(env, "_seeds", [None])
    if None not in seeds:
        return list(seeds)
    # Follows `torch.manual_seed`, far from the small seeds that training environments get.
    return zlib.crc32(str(torch.initial_seed()).encode())

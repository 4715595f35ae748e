"""Evaluating a stack: all members play at once, and each has its own history and best actor."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from rl_mind._shared_collect import (
    DEFAULT_MAX_STEPS,
    InfoKeys,
    check_not_vector_env,
    info_withheld,
    members_of,
)
from rl_mind._shared_core import AnyActor, StateDict, Tree, check_settings, complete, whole_number
from rl_mind.core import Action
from rl_mind.env import VecEnvLike
from rl_mind.evaluation._copying import copy_actor
from rl_mind.evaluation._critic_bias import CriticBias, critic_biases
from rl_mind.evaluation._evaluator import Evaluator, ScalarWriter, _start_seed
from rl_mind.evaluation._measuring import measuring
from rl_mind.evaluation._results import EvalResult, History
from rl_mind.experiment import derive_seed
from rl_mind.stacking import Stack

Metrics = Callable[[Any], Mapping[str, Sequence[float] | Tensor]]


@dataclass(frozen=True)
class MemberRecord:
    """What an `Evaluator` would hold for one member. Statistics and plots take it as a run.

    Attributes:
        seed: The member's seed.
        history: Its evaluations, in order.
        best_reward: The mean return of `best_actor`; `-inf` at first.
        best_actor: An ordinary module, or `None` before the first evaluation.
    """

    seed: int
    history: list[EvalResult]
    best_reward: float
    best_actor: Any = dataclasses.field(repr=False)


class StackedEvaluator(Evaluator[Action, Any]):
    """An `Evaluator` for a stacked actor, on a `stacked_env`. `members` has each seed's results.

    Its own `history` pools their episodes, and its `best_actor` is the stack of their best ones.
    `every` and `steps` count the steps of one member, and `metrics` gives one number for each
    member under each name. The other arguments are `Evaluator`'s.
    """

    def __init__(
        self,
        stack: Stack,
        env: VecEnvLike[Tree],
        every: int,
        run_dir: Path | str | None = None,
        writer: ScalarWriter | None = None,
        *,
        fixed_starts: bool = False,
        max_steps: int = DEFAULT_MAX_STEPS,
        cut: bool = False,
        metrics: Metrics | None = None,
        score: Callable[[EvalResult], float] | None = None,
        ties: Literal["earliest", "latest"] = "earliest",
        info_keys: InfoKeys = (),
    ) -> None:
        check_not_vector_env(env)
        if env.num_envs % len(stack):
            raise ValueError(
                f"{env.num_envs} copies cannot be shared among {len(stack)} members. Make the "
                "environment with stacked_env."
            )
        if (members := members_of(env, None)) not in (1, len(stack)):
            raise ValueError(
                f"the environment is for {members} seeds, but the stack holds {len(stack)}. Give "
                "stacked_env one seed for each member."
            )
        options: dict[str, Any] = {"max_steps": max_steps, "cut": cut, "score": score, "ties": ties}
        options |= {"fixed_starts": fixed_starts, "info_keys": info_keys}
        super().__init__(env, every, run_dir, writer, **options)
        self.stack, self._metrics = stack, metrics
        self._first_seeds = _start_seed(env) if len(stack) > 1 else 0
        self._histories = [History() for _ in stack.seeds]

    @property
    def members(self) -> list[MemberRecord]:
        """Each member's history and best actor, in the order of the stack's seeds."""
        histories = self._histories if len(self.stack) > 1 else [self.history]
        best = self.best_actor
        actors = [None] * len(histories) if best is None else self.stack.members(best)
        return [
            MemberRecord(seed, History(history), _best(history, lambda x: x.mean), actor)
            for seed, history, actor in zip(self.stack.seeds, histories, actors, strict=True)
        ]

    def run(self, actor: AnyActor[Action, Any]) -> Tensor:
        """The returns `[num_envs]` of one fresh episode per copy. Copy `i` is member `i % S`'s."""
        self._reseed("returns")
        return super().run(actor)

    def run_if_needed(self, steps: int, actor: Any) -> EvalResult | None:
        """Evaluate and record if that is due, and return the pooled result; else `None`."""
        size = len(self.stack)
        if size == 1:
            return super().run_if_needed(steps, actor)
        self.after_load({"actor": actor})
        if steps - self._last_eval_step < self.every:
            return None
        pooled, results = self._results_at(whole_number("steps", steps, minimum=0), actor)
        results = list(map(self._ranked, self.stack.seeds, results, self._histories))
        pooled = dataclasses.replace(pooled, is_best=any(result.is_best for result in results))
        best, earlier = self.best_actor, len(self.history)
        if pooled.is_best:
            old, best = best, copy_actor(actor)
            if old is not None:
                self.stack.copy_members(old, best, [not result.is_best for result in results])

        def record() -> None:
            for history, result in zip(self._histories, results, strict=True):
                history[earlier:] = [result]
            self.best_actor, self.history[earlier:] = best, [pooled]
            self.best_reward = sum(_best(x, lambda x: x.mean) for x in self._histories) / size
            self._last_eval_step = pooled.step

        complete(record)
        if self.writer is not None:
            suffixes = ["", *(f"/seed-{seed}" for seed in self.stack.seeds)]
            for suffix, result in zip(suffixes, [pooled, *results], strict=True):
                for name, value in {**result.metrics, "reward": result.mean}.items():
                    self.writer.add_scalar(f"eval/{name}{suffix}", value, result.step)
        return pooled

    def critic_bias(
        self, actor: AnyActor[Action, Any], critic: Callable[[Any, Tensor], Tensor], gamma: float
    ) -> list[CriticBias]:
        """As `critic_bias` in this evaluator's environment, for each member."""
        self._reseed("bias")
        return critic_biases(self.env, actor, critic, gamma, members=len(self.stack))

    def visualize_best(self, *args: Any, **kwargs: Any) -> Path | None:
        """As `Evaluator.visualize_best`, for the first member."""
        first: Evaluator[Action, Any] = Evaluator(self.env, 0, self.run_dir)
        first.best_actor = self.members[0].best_actor
        return first.visualize_best(*args, **kwargs)

    def state_dict(self) -> StateDict:
        """An `Evaluator`'s state, and each member's history."""
        if len(self.stack) == 1:
            return super().state_dict()
        histories = [[dict(vars(result)) for result in history] for history in self._histories]
        return super().state_dict() | {"seeds": list(self.stack.seeds), "histories": histories}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on where the saved evaluator, of a stack with the same seeds, stopped."""
        seeds = list(self.stack.seeds) if len(self.stack) > 1 else "one"
        check_settings(self, {"seeds": "one", **state}, seeds=seeds)
        histories = [History(EvalResult(**x) for x in own) for own in state.get("histories", [[]])]
        super().load_state_dict(state)
        self._histories = histories

    def _check_members(self, actor: object) -> None:
        self._knows_members = True

    def _reseed(self, use: str) -> None:
        # Copies play on until the last has ended, which would tie their next start to the others.
        if len(self.stack) > 1:
            env: Any = self.env
            first, labels = self._first_seeds, (use, self._runs_done)
            seeds = first if isinstance(first, list) else range(first, first + env.num_envs)
            env.reset(seed=[derive_seed(seed % 2**32, *labels) for seed in seeds])

    def _result_at(self, steps: int, actor: AnyActor[Any, Any]) -> EvalResult:
        return self._results_at(steps, actor)[0]

    def _results_at(self, steps: int, actor: Any) -> tuple[EvalResult, list[EvalResult]]:
        """The pooled result, and each member's."""
        self._played = None
        size, rewards, played = len(self.stack), self.run(actor), self._played
        metrics: dict[str, list[float]] = {}
        if self._metrics is not None:
            with measuring(actor), info_withheld(self.env):
                for name, values in self._metrics(actor).items():
                    numbers = values.cpu() if isinstance(values, Tensor) else values
                    numbers = torch.as_tensor(numbers, dtype=torch.float64, device="cpu")
                    metrics[name] = numbers.flatten().tolist()
                    if len(metrics[name]) != size:
                        raise ValueError(f"metrics must give {size} numbers for {name!r}: {values}")
        means = {name: sum(values) / size for name, values in metrics.items()}
        results = [
            EvalResult(steps, own.clone(), False, metrics={k: x[n] for k, x in metrics.items()})
            for n, own in enumerate(rewards.view(-1, size).T)
        ]
        pooled = self._detailed(EvalResult(steps, rewards, False, metrics=means), played)
        return pooled, [
            self._detailed(result, played, slice(n, None, size)) for n, result in enumerate(results)
        ]

    def _ranked(self, seed: int, result: EvalResult, history: History) -> EvalResult:
        score_of = self._score_of or (lambda result: result.mean)
        score, to_beat = float(score_of(result)), _best(history, score_of)
        if math.isnan(score):
            raise ValueError(f"the evaluation of seed {seed} scored NaN: {result}")
        is_best = score > to_beat or (score == to_beat and self._ties == "latest")
        return dataclasses.replace(result, is_best=is_best)


def _best(history: Sequence[EvalResult], measure: Callable[[EvalResult], float]) -> float:
    return next((measure(result) for result in reversed(history) if result.is_best), -math.inf)

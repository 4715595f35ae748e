"""Evaluating a stack: all members play at once, and each has its own history and best actor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from rl_mind._common import derive_seed
from rl_mind._shared_collect import DEFAULT_MAX_STEPS, InfoKeys, members_of
from rl_mind._shared_core import AnyActor, StateDict, Tree, check_settings
from rl_mind.core import Action
from rl_mind.env import VecEnvLike
from rl_mind.evaluation._critic_bias import CriticBias, critic_biases
from rl_mind.evaluation._evaluator import Evaluator, ScalarWriter, Score, _start_seed, best_of
from rl_mind.evaluation._results import EvalResult, History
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
    best_actor: Any = field(repr=False)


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
        score: Score | None = None,
        ties: Literal["earliest", "latest"] = "earliest",
        info_keys: InfoKeys = (),
    ) -> None:
        options: dict[str, Any] = {"max_steps": max_steps, "cut": cut, "score": score, "ties": ties}
        options |= {"fixed_starts": fixed_starts, "info_keys": info_keys, "metrics": metrics}
        super().__init__(env, every, run_dir, writer, **options)
        if env.num_envs % len(stack):
            raise ValueError(
                f"{env.num_envs} environments cannot be shared among {len(stack)} members. Make "
                "them with stacked_env."
            )
        if (members := members_of(env, None)) not in (1, len(stack)):
            raise ValueError(
                f"the environment is for {members} seeds, but the stack holds {len(stack)}. Give "
                "stacked_env one seed for each member."
            )
        self.stack, self._seeds = stack, stack.seeds if len(stack) > 1 else ()
        self._first_seeds = _start_seed(env) if len(stack) > 1 else 0
        self._histories = [History() for _ in stack.seeds]

    @property
    def members(self) -> list[MemberRecord]:
        """Each member's history and best actor, in the order of the stack's seeds."""
        histories, best = self._own_histories(), self.best_actor
        actors = [None] * len(histories) if best is None else self.stack.members(best)
        return [
            MemberRecord(seed, History(history), best_of(history), actor)
            for seed, history, actor in zip(self.stack.seeds, histories, actors, strict=True)
        ]

    def run(self, actor: AnyActor[Action, Any]) -> Tensor:
        """The returns `[num_envs]` of fresh episodes. Environment `i` is member `i % S`'s."""
        self._reseed("returns")
        return super().run(actor)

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
        # All play on until the last has ended, which would tie their next starts together.
        if len(self.stack) > 1:
            env: Any = self.env
            first, labels = self._first_seeds, (use, self._runs_done)
            seeds = first if isinstance(first, list) else range(first, first + env.num_envs)
            env.reset(seed=[derive_seed(seed % 2**32, *labels) for seed in seeds])

    def _own_histories(self) -> list[list[EvalResult]]:
        return [*self._histories] if len(self.stack) > 1 else [self.history]

    def _scores_to_beat(self) -> list[float]:
        return [best_of(history, self._score_of) for history in self._own_histories()]

    def _new_best(self, actor: Any, wins: list[bool]) -> Any:
        best = super()._new_best(actor, wins)
        if self.best_actor is not None and not all(wins):
            self.stack.copy_members(self.best_actor, best, [not won for won in wins])
        return best

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        if "_metrics" in state:  # Older pickles have the function under this name.
            self._measure_metrics = vars(self).pop("_metrics")
            self._seeds = self.stack.seeds if len(self.stack) > 1 else ()

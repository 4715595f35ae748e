"""What a finished run gives, and testing its best actor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from rl_mind._common import UsageError
from rl_mind._shared_core import AnyActor, Tree
from rl_mind.core import Action
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator, MemberRecord, StackedEvaluator

TEST_EPISODES = 100
"""How many episodes the examples, and `play`, test the best actor on."""


@dataclass(frozen=True)
class RunResult:
    """What `TrainingRun.finish` returns.

    Attributes:
        summary: The JSON line: `mean_return`, any extra fields, `steps` and `seconds`. A stack of
            several adds `seeds`, and their `mean_returns`. If no update changed the actor's
            weights, `untrained` is true.
        evaluator: It holds the evaluations and the best actor.
        folder: The run's folder.
        actor: The actor as training left it, which need not be the best one.
        value: The function given to `with_value`, if any.
    """

    summary: dict[str, Any]
    evaluator: Evaluator[Any, Any]
    folder: Path
    actor: AnyActor[Action, Any] | None = field(default=None, repr=False)
    value: Callable[[Tensor], Tensor] | None = field(default=None, repr=False)

    def with_value(self, value: Callable[[Tensor], Tensor]) -> Self:
        """A copy from which `rl-mind check` can also get the values `[N]` of observations."""
        return replace(self, value=value)

    @property
    def members(self) -> Sequence[MemberRecord | Evaluator[Any, Any]]:
        """The run of each seed, for statistics, plots or a sweep."""
        evaluator = self.evaluator
        return evaluator.members if isinstance(evaluator, StackedEvaluator) else [evaluator]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"value": None}  # It is often a local function, which pickle refuses.


def check_can_record(env: object) -> None:
    if isinstance(env, VecEnv) and env.backend == "native":
        raise UsageError(
            f"{env.env_name} runs in a vector environment of its own library, which cannot record "
            "a video. Leave out --video."
        )
    if isinstance(env, VecEnv) and "rgb_array" not in env.gym_env.metadata.get("render_modes", ()):
        raise UsageError(
            f'{env.env_name} has no "rgb_array" among its render_modes, so it cannot record a '
            "video. Leave out --video."
        )


def played_returns(actor: AnyActor[Action, Any], env: VecEnv[Tree]) -> Tensor:
    """`[num_envs]`, from one episode in each environment."""
    return Evaluator(env, every=0, cut=True).run(actor).double()

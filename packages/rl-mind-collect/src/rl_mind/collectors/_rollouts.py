"""Collecting consecutive steps."""

from typing import Any, Generic, overload

import torch
from typing_extensions import TypeVar

from rl_mind.collectors._base import Collector, gather
from rl_mind.core import ActionT, Actor, RecurrentActor, StateT, TensorStruct
from rl_mind.core._actor import AnyActor
from rl_mind.core._checks import whole_number
from rl_mind.core._tree import join
from rl_mind.data import RecurrentRollout, Rollout
from rl_mind.env import VecEnvLike

MemoryT = TypeVar("MemoryT", bound=TensorStruct | None, default=None)


class RolloutCollector(Collector[ActionT], Generic[ActionT, MemoryT]):
    """Collects `[T, B]` rollouts for on-policy learning. Episodes carry on between calls.

    It needs `same_step_reset=True`, so that every row is a real step.
    """

    _kind = "rollouts"

    @overload
    def __init__(
        self: "RolloutCollector[ActionT, None]", env: VecEnvLike, actor: Actor[ActionT]
    ) -> None: ...

    @overload
    def __init__(
        self: "RolloutCollector[ActionT, StateT]",
        env: VecEnvLike,
        actor: RecurrentActor[ActionT, StateT],
    ) -> None: ...

    def __init__(self, env: VecEnvLike, actor: AnyActor[ActionT]) -> None:
        _check_reset_mode(env)
        super().__init__(env, actor)

    @overload
    def collect(self: "RolloutCollector[ActionT, None]", n_steps: int) -> Rollout[ActionT]: ...

    @overload
    def collect(
        self: "RolloutCollector[ActionT, StateT]", n_steps: int
    ) -> RecurrentRollout[ActionT, StateT]: ...

    def collect(self, n_steps: int) -> Rollout[ActionT]:
        """Step every copy `n_steps` times.

        Returns:
            Exactly `[n_steps, num_envs]`: a `RecurrentRollout` if the actor is recurrent.
        """
        n_steps = whole_number("n_steps", n_steps)
        _check_reset_mode(self.env)
        with torch.no_grad():
            fresh = self._resume()
            steps = [self._step() for _ in range(n_steps)]
        rollout = gather(steps)
        if steps[0].state is not None:
            first = rollout.done.roll(1, dims=0)
            first[0] = fresh if steps[0].ended is None else steps[0].ended
            state: Any = join(torch.stack, [step.state for step in steps], "state")
            rollout = RecurrentRollout(**vars(rollout), state=state, first=first)
        self.steps += n_steps * self.env.num_envs
        return rollout


def _check_reset_mode(env: VecEnvLike) -> None:
    if not env.same_step_reset:
        raise ValueError(
            "RolloutCollector needs a VecEnv built with same_step_reset=True: with next-step "
            "resets, some rows of a rollout would not be real steps"
        )

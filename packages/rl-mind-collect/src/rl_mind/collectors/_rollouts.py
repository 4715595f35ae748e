"""Collecting consecutive steps."""

from itertools import islice
from typing import Generic, overload

import torch
from typing_extensions import TypeVar

import rl_mind._shared_core as core
from rl_mind._shared_core import ActorLike, ActT, AnyActorLike, ObsT, RecurrentActorLike, Tree
from rl_mind.collectors._base import Collector, gather
from rl_mind.collectors._checks import check_same_step_reset
from rl_mind.core import StateT, TensorStruct
from rl_mind.data import RecurrentRollout, Rollout
from rl_mind.env import VecEnvLike

MaybeStateT = TypeVar("MaybeStateT", bound=TensorStruct | None, default=None)


class RolloutCollector(Collector[ActT, ObsT], Generic[ActT, MaybeStateT, ObsT]):
    """Collects `[T, B]` rollouts for on-policy learning. Episodes carry on between calls.

    It needs `same_step_reset=True`, so that every row is a real step.
    """

    _kind = "rollouts"

    # The overloads tell a type checker that only a recurrent actor's rollouts have a `state`.
    @overload
    def __init__(
        self: "RolloutCollector[ActT, None, ObsT]",
        env: VecEnvLike[Tree],
        actor: ActorLike[ActT, ObsT],
    ) -> None: ...
    @overload
    def __init__(
        self: "RolloutCollector[ActT, StateT, ObsT]",
        env: VecEnvLike[Tree],
        actor: RecurrentActorLike[ActT, StateT, ObsT],
    ) -> None: ...
    def __init__(self, env: VecEnvLike[Tree], actor: AnyActorLike[ActT, ObsT]) -> None:
        super().__init__(env, actor)
        check_same_step_reset(env)

    @overload
    def collect(
        self: "RolloutCollector[ActT, None, ObsT]", n_steps: int
    ) -> Rollout[ActT, ObsT]: ...
    @overload
    def collect(
        self: "RolloutCollector[ActT, StateT, ObsT]", n_steps: int
    ) -> RecurrentRollout[ActT, StateT, ObsT]: ...
    @torch.no_grad()
    def collect(self, n_steps: int) -> Rollout[ActT, ObsT]:
        """Step every environment `n_steps` times.

        Returns:
            Exactly `[n_steps, num_envs]`: a `RecurrentRollout` if the actor is recurrent.
        """
        n_steps = core.whole_number("n_steps", n_steps)
        check_same_step_reset(self.env)
        steps = list(islice(self._play(), n_steps))
        rollout = gather(steps)
        if core.is_recurrent(self.actor):
            state = core.join_trees(torch.stack, [step.state for step in steps], "state")
            first = torch.stack([step.after_end for step in steps])
            rollout = RecurrentRollout(**vars(rollout), state=state, first=first)
        # The clock counts steps and fresh starts, so replay can see a gap between two rollouts.
        core.set_times(rollout, range(self._clock - n_steps, self._clock))
        self.steps += n_steps * self.env.num_envs
        return self._marked(rollout)

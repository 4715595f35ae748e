"""Collecting consecutive steps."""

from itertools import islice
from typing import Generic, overload

import torch
from typing_extensions import TypeVar

from rl_mind._shared_core import (
    ActorLike,
    ActT,
    AnyActorLike,
    ObsT,
    RecurrentActorLike,
    Tree,
    is_recurrent,
    join_trees,
    set_span,
    whole_number,
)
from rl_mind.collectors._base import Collector, gather
from rl_mind.core import StateT, TensorStruct
from rl_mind.data import RecurrentRollout, Rollout
from rl_mind.env import VecEnvLike
from rl_mind.env._backends._vendors import SAME_STEP_REMEDY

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
        _check_reset_mode(env)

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
        """Step every copy `n_steps` times.

        Returns:
            Exactly `[n_steps, num_envs]`: a `RecurrentRollout` if the actor is recurrent.
        """
        n_steps = whole_number("n_steps", n_steps)
        _check_reset_mode(self.env)
        steps = list(islice(self._play(), n_steps))
        rollout = gather(steps)
        if is_recurrent(self.actor):
            state = join_trees(torch.stack, [step.state for step in steps], "state")
            first = torch.stack([step.after_end for step in steps])
            rollout = RecurrentRollout(**vars(rollout), state=state, first=first)
        # So that replay sees a gap before it: a fresh start, or steps that were never added.
        set_span(rollout.truncated, (self._clock - n_steps, self._clock))
        self.steps += n_steps * self.env.num_envs
        return self._marked(rollout)


def _check_reset_mode(env: VecEnvLike[Tree]) -> None:
    if not env.same_step_reset:
        remedy = ""
        if getattr(env, "backend", None) == "native":
            remedy = (
                ". If the environment can reset single copies, give same_step_reset=True to "
                f"VecEnv.from_vector. If not, it will refuse. {SAME_STEP_REMEDY}"
            )
        raise ValueError(
            "RolloutCollector needs a VecEnv built with same_step_reset=True: with next-step "
            f"resets, some rows of a rollout would not be real steps{remedy}"
        )

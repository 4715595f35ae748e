"""Collecting steps together with the action that follows each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

import rl_mind._shared_core as core
from rl_mind._shared_core import ActT, ObsT, StateDict
from rl_mind.collectors._base import Collector, without_terminal
from rl_mind.collectors._checks import checked_action
from rl_mind.core import Actor, RecurrentActor, TensorStruct
from rl_mind.data import Transitions


@dataclass(frozen=True)
class SarsaTransitions(Transitions[ActT, ObsT]):
    """`Transitions` with the next action.

    Attributes:
        truncated: `[N]`, true where the episode was cut short.
        next_action: `[N, ...]`, the action that is taken in `next_obs`. After a time limit, it is
            the one that would have been. Where `terminated`, it is valid but has no meaning.
    """

    truncated: Tensor
    next_action: ActT

    @property
    def done(self) -> Tensor:
        """`[N]`, true where an episode ends for either reason."""
        return self.terminated | self.truncated


class SarsaCollector(Collector[ActT, ObsT]):
    """Collects `SarsaTransitions`. It needs `same_step_reset=True`, and an actor without memory.

    It chooses each action one step ahead, and takes it even if the actor has learnt in between.
    """

    _kind = "sarsa"
    _plan: tuple[int, ActT] | None = None  # The clock when the next actions were chosen, and they.

    @torch.no_grad()
    def collect(self, n_steps: int) -> SarsaTransitions[ActT, ObsT]:
        """Step every environment `n_steps` times, and return `n_steps * num_envs` rows."""
        if not self.env.same_step_reset:
            raise ValueError("SarsaCollector needs a VecEnv built with same_step_reset=True.")
        if core.is_recurrent(self.actor):
            raise TypeError(
                "SarsaCollector takes no recurrent actor. Use a RolloutCollector, where "
                "action[t + 1] follows action[t] unless done[t]."
            )
        parts = [self._step() for _ in range(core.whole_number("n_steps", n_steps))]
        batch = core.join_trees(torch.cat, parts, "batch") if len(parts) > 1 else parts[0]
        return self._marked(batch)

    def state_dict(self) -> StateDict:
        """As for any collector, and the actions that have been chosen but not yet taken."""
        return {**super().state_dict(), "plan": core.to_plain(self._planned())}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on where the saved collector stopped."""
        super().load_state_dict(state)
        device = getattr(self.env, "device", "cpu")
        plan = core.map_tensors(lambda x: x.to(device, copy=True), core.from_plain(state["plan"]))
        self._plan = None if plan is None else (self._clock, plan)

    def _step(self) -> SarsaTransitions[ActT, ObsT]:
        step = next(self._play())
        self.steps += self.env.num_envs
        after = step.outcome
        self._plan = self._clock, (planned := self._choose(after.obs))
        next_action = core.copy_tree(planned)
        if after.truncated.any():  # There the plan is for the next episode.
            cut = after.truncated & ~after.terminated
            last = self._choose(without_terminal(after.next_obs, ~cut, after.obs))
            next_action = without_terminal(next_action, cut, last)
        outcome = after.reward, after.next_obs, after.terminated, after.truncated
        return SarsaTransitions(step.obs, step.action, *outcome, next_action)

    def _choose(self, obs: ObsT) -> ActT:
        actor = cast("Actor[ActT, ObsT]", self.actor)
        return checked_action(actor(core.copy_tree(obs)), self.env.num_envs)

    def _planned(self) -> ActT | None:
        """The actions chosen for this step. A fresh start moves the clock, and so drops them."""
        return self._plan[1] if self._plan and self._plan[0] == self._clock else None

    def _chooser(self) -> RecurrentActor[ActT, TensorStruct, ObsT]:
        return core.as_recurrent(cast("Actor[ActT, ObsT]", self._follow_plan))

    def _follow_plan(self, obs: ObsT) -> ActT:
        planned = self._planned()
        return self._choose(obs) if planned is None else planned

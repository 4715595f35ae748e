"""Collecting independent steps."""

from itertools import islice

import torch

from rl_mind._shared_core import ActT, ObsT, join_trees, whole_number
from rl_mind.collectors._base import Collector, Step
from rl_mind.data import Transitions


class TransitionCollector(Collector[ActT, ObsT]):
    """Collects flat `Transitions` for a replay buffer. Episodes carry on between calls."""

    _kind = "transitions"

    @torch.no_grad()
    def collect(self, n_steps: int) -> Transitions[ActT, ObsT]:
        """Step every environment `n_steps` times.

        Returns:
            Up to `n_steps * num_envs` rows. With next-step resets, the steps that only reset are
            left out, so the batch can be empty.
        """
        steps = list(islice(self._play(), whole_number("n_steps", n_steps)))
        parts = [_transitions(step) for step in steps]
        batch = join_trees(torch.cat, parts, "batch") if len(parts) > 1 else parts[0]
        if not self.env.same_step_reset and any(True in x.after_end.tolist() for x in steps):
            batch = batch[~torch.cat([step.after_end for step in steps])]
        self.steps += batch.reward.shape[0]
        return self._marked(batch)


def _transitions(step: Step[ActT, ObsT]) -> Transitions[ActT, ObsT]:
    outcome = step.outcome
    return Transitions(step.obs, step.action, outcome.reward, outcome.next_obs, outcome.terminated)

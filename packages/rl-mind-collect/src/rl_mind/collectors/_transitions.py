"""Collecting independent steps."""

from itertools import islice

import torch

from rl_mind._shared_core import ActT, ObsT, whole_number
from rl_mind.collectors._base import Collector, gather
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
        rows = gather(steps, torch.cat)
        batch = Transitions(rows.obs, rows.action, rows.reward, rows.next_obs, rows.terminated)
        if not self.env.same_step_reset:
            only_resets = torch.cat([step.after_end for step in steps])
            if only_resets.any():
                batch = batch[~only_resets]
        self.steps += len(batch.reward)
        return self._marked(batch)

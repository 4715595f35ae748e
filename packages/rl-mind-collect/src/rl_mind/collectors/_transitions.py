"""Collecting independent steps."""

import torch

from rl_mind.collectors._base import Collector, check_action_rows, gather
from rl_mind.core import ActionT
from rl_mind.core._checks import whole_number
from rl_mind.data import Transitions


class TransitionCollector(Collector[ActionT]):
    """Collects flat `Transitions` for a replay buffer. Episodes carry on between calls."""

    _kind = "transitions"

    def collect(self, n_steps: int) -> Transitions[ActionT]:
        """Step every copy `n_steps` times.

        Returns:
            Up to `n_steps * num_envs` rows. With next-step resets, the steps that only reset are
            left out, so the batch can be empty.
        """
        n_steps = whole_number("n_steps", n_steps)
        with torch.no_grad():
            self._resume()
            steps = [self._step() for _ in range(n_steps)]
        if n_steps == 1:  # The usual call of off-policy loops, with nothing to concatenate.
            check_action_rows(steps[0])
            obs, action, rest = steps[0][:3]
            batch = Transitions(obs, action, rest.reward, rest.next_obs, rest.terminated)
        else:
            flat = gather(steps, torch.cat)
            batch = Transitions(flat.obs, flat.action, flat.reward, flat.next_obs, flat.terminated)
        if not self.env.same_step_reset and any(step.ended is not None for step in steps):
            nowhere = torch.zeros_like(steps[0].outcome.terminated)
            resets = [nowhere if step.ended is None else step.ended for step in steps]
            batch = batch[(~torch.cat(resets)).nonzero()[:, 0]]
        self.steps += batch.reward.shape[0]
        return batch

"""Collecting independent steps."""

import torch

from rl_mind.collectors._base import Collector, check_action_rows, gather
from rl_mind.core import ActionT
from rl_mind.core._checks import whole_number
from rl_mind.core._tree import build
from rl_mind.data import Rollout, Transitions
from rl_mind.env import EnvStep


class TransitionCollector(Collector[ActionT]):
    """Collects flat `Transitions` for a replay buffer. Episodes carry on between calls."""

    _kind = "transitions"
    _drops_reset_steps = True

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
        outcome: EnvStep | Rollout[ActionT]
        if n_steps == 1:  # The usual call of off-policy loops, with nothing to concatenate.
            check_action_rows(steps[0])
            obs, action, outcome = steps[0][:3]
        else:
            outcome = gather(steps, torch.cat)
            obs, action = outcome.obs, outcome.action
        fields = {
            "obs": obs,
            "action": action,
            "reward": outcome.reward,
            "next_obs": outcome.next_obs,
            "terminated": outcome.terminated,
        }
        batch: Transitions[ActionT] = build(Transitions, fields)
        if not self.env.same_step_reset and any(step.ended is not None for step in steps):
            nowhere = torch.zeros_like(steps[0].outcome.terminated)
            resets = [nowhere if step.ended is None else step.ended for step in steps]
            batch = batch[(~torch.cat(resets)).nonzero()[:, 0]]
        self.steps += batch.reward.shape[0]
        return batch

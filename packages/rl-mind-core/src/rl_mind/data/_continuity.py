"""Whether a rollout carries on from the one before it."""

import warnings

import torch
from torch import Tensor

from rl_mind.core._assign import plan_writes
from rl_mind.core._typing import ActT, ObsT
from rl_mind.data._batches import RecurrentRollout, Rollout


def continues(previous: Rollout[ActT, ObsT], rollout: Rollout[ActT, ObsT]) -> Tensor:
    """`[B]`, true where `rollout` goes on with the episode that `previous` left unfinished.

    A collector that starts afresh leaves no flag on its earlier steps, so we compare the
    observations on both sides of the seam. It resets all copies at once: one gap tells of all.
    """
    if previous.terminated.shape[1] != rollout.terminated.shape[1]:
        raise ValueError(
            f"the rollout has {rollout.terminated.shape[1]} copies, but earlier ones had "
            f"{previous.terminated.shape[1]}. Use one buffer per collector."
        )
    running = ~(previous.terminated[-1] | previous.truncated[-1])
    differing = torch.zeros_like(running)
    if isinstance(rollout, RecurrentRollout) and (rollout.first[0].to(running) & running).any():
        return torch.zeros_like(running)
    for path, before, after in plan_writes(previous.next_obs, rollout.obs, "obs"):
        if before.shape[2:] != after.shape[2:]:
            raise ValueError(
                f"{path} has rows of shape {tuple(after.shape[2:])}, but earlier rollouts had "
                f"{tuple(before.shape[2:])}. Use one buffer per environment."
            )
        differs = (before[-1] != after[0]) & ~(before[-1].isnan() & after[0].isnan())
        differing |= differs.reshape(len(running), -1).any(1)
    if not (differing & running).any():
        return running
    warnings.warn(
        "this rollout does not begin where the last one ended, so it counts as new episodes. "
        "That is right if the collector started afresh. If you normalise observations, do it "
        "after sampling.",
        stacklevel=3,
    )
    return torch.zeros_like(running)

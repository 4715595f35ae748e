"""Whether a rollout carries on from the one before it."""

import dataclasses
import warnings
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor

from rl_mind.core._actor import ActT, ObsT
from rl_mind.core._assign import plan_writes
from rl_mind.data._batches import RecurrentRollout, Rollout
from rl_mind.data._notes import times_of

RolloutT = TypeVar("RolloutT", bound=Rollout[Any, Any])


def cut_at_gaps(rollout: RolloutT) -> RolloutT:
    """`rollout`, in which an episode is cut short wherever the next row is not the next step."""
    times = times_of(rollout) or ()
    if not (gaps := [row for row, (now, then) in enumerate(pairwise(times)) if then != now + 1]):
        return rollout
    truncated = rollout.truncated.clone()
    truncated[gaps] |= ~rollout.terminated[gaps]
    return dataclasses.replace(rollout, truncated=truncated)


def stop_of(rollout: Rollout[ActT, ObsT]) -> int | None:
    """The time on its collector's clock at which `rollout` ends, if it says."""
    times = times_of(rollout)
    return times[-1] + 1 if times else None


def continues(
    previous: Rollout[ActT, ObsT], stop: int | None, rollout: Rollout[ActT, ObsT]
) -> Tensor:
    """`[B]`, true where `rollout` goes on with the episode that `previous` left unfinished.

    A collector's rollout says when it began, so any gap since `stop`, the end of `previous`, shows.
    The observations on both sides must agree too: they are all that a rollout made by hand
    has, and they tell two collectors apart. All environments restart at once, so one gap is enough.
    """
    if previous.terminated.shape[1] != rollout.terminated.shape[1]:
        raise ValueError(
            f"the rollout has {rollout.terminated.shape[1]} environments, but earlier ones had "
            f"{previous.terminated.shape[1]}. Use one buffer per collector."
        )
    running = ~(previous.terminated[-1] | previous.truncated[-1])
    differing = torch.zeros_like(running)
    for path, before, after in plan_writes(previous.next_obs, rollout.obs, "obs"):
        if before.shape[2:] != after.shape[2:]:
            raise ValueError(
                f"{path} has rows of shape {tuple(after.shape[2:])}, but earlier rollouts had "
                f"{tuple(before.shape[2:])}. Use one buffer per environment."
            )
        differs = (before[-1] != after[0]) & ~(before[-1].isnan() & after[0].isnan())
        differing |= differs.reshape(len(running), -1).any(1)
    if (times := times_of(rollout)) and stop is not None and times[0] != stop:
        return torch.zeros_like(running)
    if isinstance(rollout, RecurrentRollout) and (rollout.first[0].to(running) & running).any():
        return torch.zeros_like(running)
    if not (differing & running).any():
        return running
    warnings.warn(
        "this rollout does not begin where the last one ended, so it counts as new episodes. "
        "That is right if the collector started afresh. If you normalise observations, do it "
        "after sampling.",
        stacklevel=3,
    )
    return torch.zeros_like(running)

"""Batches whose every field carries the row's tag, so that any mix-up shows."""

import torch

from rl_mind.core import Action
from rl_mind.data import Rollout, Transitions


def tagged(start, stop, width=3):
    tags = torch.arange(start, stop)
    obs = tags[:, None].repeat(1, width).float()
    return Transitions(obs, Action(tags.clone()), tags.float(), obs + 0.5, tags % 2 == 0)


def tags_of(batch):
    """The rows' tags, after checking that all fields agree on them."""
    tags = batch.action.value
    assert torch.equal(batch.reward, tags.float())
    assert (batch.obs == tags[:, None]).all()
    assert (batch.next_obs == tags[:, None] + 0.5).all()
    assert torch.equal(batch.terminated, tags % 2 == 0)
    return tags.tolist()


def random_stream(steps, copies, seed, end_rate=0.2):
    """A rollout whose observation is (time, copy, episode), with both kinds of ending."""
    generator = torch.Generator().manual_seed(seed)
    terminated, truncated = torch.rand(2, steps, copies, generator=generator) < end_rate / 2
    done = (terminated | truncated).long()
    time, copy = torch.meshgrid(torch.arange(steps), torch.arange(copies), indexing="ij")
    obs = torch.stack([time, copy, done.cumsum(0) - done], -1).float()
    reward = torch.randn(steps, copies, generator=generator)
    next_obs = obs + torch.tensor([1.0, 0, 0])
    return Rollout(obs, Action(time.clone()), reward, next_obs, terminated, truncated)

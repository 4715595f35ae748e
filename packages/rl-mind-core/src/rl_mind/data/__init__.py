"""Containers of experience, and the buffers that replay it."""

from rl_mind.data._batches import Episode, RecurrentRollout, Rollout, Transitions
from rl_mind.data._datasets import load_dataset, save_dataset
from rl_mind.data._frame_buffer import FrameStackBuffer
from rl_mind.data._frame_store import FrameStore
from rl_mind.data._hindsight import with_hindsight
from rl_mind.data._nstep import NStepAccumulator, NStepTransitions, n_step_transitions
from rl_mind.data._prioritized import PrioritizedBatch, PrioritizedBuffer
from rl_mind.data._ring import ReplayBuffer, RingBuffer
from rl_mind.data._sampling import minibatches, sample_mixed
from rl_mind.data._sequences import SequenceBuffer, Sequences

__all__ = [
    "Episode",
    "FrameStackBuffer",
    "FrameStore",
    "NStepAccumulator",
    "NStepTransitions",
    "PrioritizedBatch",
    "PrioritizedBuffer",
    "RecurrentRollout",
    "ReplayBuffer",
    "RingBuffer",
    "Rollout",
    "SequenceBuffer",
    "Sequences",
    "Transitions",
    "load_dataset",
    "minibatches",
    "n_step_transitions",
    "sample_mixed",
    "save_dataset",
    "with_hindsight",
]

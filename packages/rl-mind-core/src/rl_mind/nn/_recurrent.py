"""Running a GRU or an LSTM across episode ends."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from rl_mind.core import TensorStruct
from rl_mind.core._resources import check_memory
from rl_mind.core._tree import map_tensors

RNN = nn.RNNBase | nn.RNNCellBase


@dataclass(frozen=True)
class RNNState(TensorStruct):
    """The memory of a GRU or an LSTM, with environments first.

    Attributes:
        hidden: `[B, H]` for `nn.GRUCell` and `nn.LSTMCell`; `[B, layers, H]` for `nn.GRU` and
            `nn.LSTM`.
        cell: An LSTM's cell state, shaped alike; otherwise `None`.
    """

    hidden: Tensor
    cell: Tensor | None = None


def zero_state(rnn: RNN, batch_size: int) -> RNNState:
    """The state of `rnn` at the start of an episode, for `batch_size` environments."""
    weight = next(rnn.parameters())
    zeros = weight.new_zeros
    rows = (batch_size, rnn.num_layers) if isinstance(rnn, nn.RNNBase) else (batch_size,)
    if weight.is_cpu:
        n_bytes = math.prod(rows) * rnn.hidden_size * weight.itemsize
        check_memory(n_bytes, f"a state with batch_size={batch_size}", "Make it smaller.")
    if not isinstance(rnn, nn.LSTM | nn.LSTMCell):
        return RNNState(zeros(*rows, rnn.hidden_size))
    width = getattr(rnn, "proj_size", 0) or rnn.hidden_size
    return RNNState(zeros(*rows, width), zeros(*rows, rnn.hidden_size))


def rnn_step(rnn: RNN, inputs: Tensor, state: RNNState) -> tuple[Tensor, RNNState]:
    """One step: from `inputs` `[B, D]` to outputs `[B, H]` and the next state."""
    if isinstance(rnn, nn.RNNBase):
        outputs, state = _run_layers(rnn, inputs[None], state)
        return outputs[0], state
    if state.cell is None:
        state = RNNState(rnn(inputs, state.hidden))
    else:
        state = RNNState(*rnn(inputs, (state.hidden, state.cell)))
    return state.hidden, state


def unroll(
    rnn: RNN, inputs: Tensor, state: RNNState, done: Tensor | None = None
) -> tuple[Tensor, RNNState]:
    """Run `rnn` over time, as a collector did step by step.

    Args:
        rnn: An `nn.GRU` or `nn.LSTM` (fastest when episodes seldom end), or one of their cells.
        inputs: `[T, B, D]`, whatever `rnn.batch_first` says.
        state: `[B, ...]`, the state before the first step.
        done: `[T, B]`. Where true, that environment's state is zeroed after the step.

    Returns:
        The outputs `[T, B, H]`, and the state for the step after the last.
    """
    if inputs.ndim != 3 or len(inputs) == 0:
        raise ValueError(f"inputs must be [T, B, D] with T >= 1, got {tuple(inputs.shape)}")
    if done is None:
        done = inputs.new_zeros(inputs.shape[:2], dtype=torch.bool)
    if done.shape != inputs.shape[:2]:
        raise ValueError(f"done must be [T, B], {tuple(inputs.shape[:2])}, got {tuple(done.shape)}")
    some_end = done.any(1).tolist()
    if isinstance(rnn, nn.RNNBase):
        stops = [t + 1 for t in range(len(inputs) - 1) if some_end[t]] + [len(inputs)]
        runs = inputs.split([stop - start for start, stop in pairwise([0, *stops])])
        advance, gather = _run_layers, torch.cat
    else:
        stops, runs = list(range(1, len(inputs) + 1)), inputs.unbind()
        advance, gather = rnn_step, torch.stack
    outputs = []
    for run, stop in zip(runs, stops, strict=True):
        output, state = advance(rnn, run, state)
        outputs.append(output)
        if some_end[stop - 1]:
            state = _zeroed(state, done[stop - 1].bool())
    return gather(outputs), state


def _run_layers(rnn: RNN, inputs: Tensor, state: RNNState) -> tuple[Tensor, RNNState]:
    if rnn.bidirectional:
        raise ValueError("an actor cannot see the future: build the RNN with bidirectional=False")
    memory = [x.transpose(0, 1).contiguous() for x in (state.hidden, state.cell) if x is not None]
    inputs = inputs.transpose(0, 1) if rnn.batch_first else inputs
    outputs, after = rnn(inputs, memory[0] if state.cell is None else tuple(memory))
    state = RNNState(*(x.transpose(0, 1) for x in ([after] if state.cell is None else after)))
    return (outputs.transpose(0, 1) if rnn.batch_first else outputs), state


def _zeroed(state: RNNState, ended: Tensor) -> RNNState:
    return map_tensors(lambda x: x.masked_fill(ended.view(-1, *[1] * (x.ndim - 1)), 0), state)

"""`Stack`: what a one-seed program calls, in the few places where seeds could mix."""

import contextvars
import copy
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ParamSpec, SupportsIndex, TypeVar, cast

import torch
from torch import Tensor, nn

from rl_mind.core._checks import whole_number
from rl_mind.core._generators import (
    generator_states,
    generators_preserved,
    reseed_generators,
    restore_generators,
)
from rl_mind.core._tree import take_rows
from rl_mind.data import PrioritizedBuffer, RingBuffer, minibatches
from rl_mind.data._sampling import DataT
from rl_mind.stacking._buffers import StackedPrioritizedBuffer, StackedRingBuffer
from rl_mind.stacking._gradients import backward
from rl_mind.stacking._modules import ModuleT, member_of, member_tensors, stacked
from rl_mind.stacking._rows import rows_each
from rl_mind.stacking._weights import guard

P = ParamSpec("P")
BufferT = TypeVar("BufferT", bound=RingBuffer[Any] | PrioritizedBuffer[Any])

WATCHED: contextvars.ContextVar[list[nn.Module | Tensor]] = contextvars.ContextVar("watched")
"""Set by `check_independence`, which compares all that stacks build."""

BEFORE_TRAINING: contextvars.ContextVar[Callable[[], None]] = contextvars.ContextVar("before")
"""Set by `rehearsed`. A stack of several seeds calls it first."""


class Stack:
    """Independent agents, one for each seed, that train as one agent with a wider batch.

    Row `i` of every batch belongs to member `i % len(stack)`. With one seed, each method does what
    the plain program does. Making a stack seeds the global generators, as `seed_everything` does.

    Args:
        seeds: Distinct integers, such as `range(10)`.

    Attributes:
        seeds: The members' seeds, in order.
    """

    def __init__(self, seeds: Iterable[SupportsIndex]) -> None:
        if not isinstance(seeds, Iterable):
            raise TypeError(f"seeds must be several integers, such as range(10); got {seeds!r}")
        self.seeds = tuple(whole_number("each seed", seed, minimum=0) for seed in seeds)
        if not 0 < len(self.seeds) == len(set(self.seeds)) or max(self.seeds) >= 2**32:
            raise ValueError(f"a stack needs distinct seeds below 2**32, got {list(self.seeds)}")
        if len(self) > 1 and (rehearse := BEFORE_TRAINING.get(None)):
            rehearse()
        self._generators = _states_from(self.seeds)  # Each member is built with its own.
        # Training draws for all members at once, from numbers that have built none of them.
        first = 0 if WATCHED.get(None) is not None else self.seeds[0]
        shared = _mixed(first, "training") if len(self) > 1 else self.seeds[0]
        reseed_generators(shared)
        torch.manual_seed(shared)  # Also for a GPU that is not in use yet.
        self._unused = torch.get_rng_state()

    def __len__(self) -> int:
        return len(self.seeds)

    def __repr__(self) -> str:
        return f"Stack({list(self.seeds)})"

    def module(self, build: Callable[P, ModuleT], /, *args: P.args, **kwargs: P.kwargs) -> ModuleT:
        """Call `build` once for each seed, and return one module that does the work of all.

        It has the methods of what `build` returns. Until the program draws a random number of its
        own, each member gets the weights that its seed alone would give.

        Raises:
            TypeError: A part of it cannot be stacked.
        """
        if isinstance(build, nn.Module):
            raise TypeError(
                "module takes a function that builds the network, since each seed needs its own: "
                f"stack.module(lambda: {type(build).__name__}(...))"
            )
        if len(self) == 1:
            return build(*args, **kwargs)
        if not torch.equal(torch.get_rng_state(), self._unused):
            # Built during training, as for a reset. A checkpoint holds only the global generators.
            salt = int(torch.randint(2**62, (), device="cpu"))
            self._generators = _states_from([_mixed(seed, salt) for seed in self.seeds])
        members, generators = [], []
        with generators_preserved():
            for states in self._generators:
                restore_generators(states)
                members.append(build(*args, **kwargs))
                generators.append(generator_states())
        if not isinstance(members[0], nn.Module):
            raise TypeError(f"build must return an nn.Module, got {type(members[0]).__name__}")
        module, self._generators = stacked(members), generators
        WATCHED.get([]).append(module)
        return module

    def members(self, module: ModuleT) -> list[ModuleT]:
        """A copy of each member of a stacked module, as an ordinary module."""
        if len(self) == 1:
            return [copy.deepcopy(module)]
        return [member_of(module, index, len(self)) for index in range(len(self))]

    def copy_members(self, source: nn.Module, target: nn.Module, chosen: Sequence[bool]) -> None:
        """Give the `chosen` members of `target` the weights that they have in `source`."""
        mask = torch.tensor(chosen, dtype=torch.bool, device="cpu")
        tensors = (member_tensors(module, len(self)) for module in (source, target))
        for new, old in list(zip(*tensors, strict=True)):
            old[mask] = new[mask]

    def parameter(self, value: Tensor) -> Tensor:
        """A number to learn outside any module, such as SAC's temperature: `[S]`, or `[]` for one.

        It combines with `stack.mean(...)` as it is, and with rows through `stack.per_row`.
        """
        if value.ndim:
            raise ValueError(f"value must be one number, got the shape {list(value.shape)}")
        weight = value.detach().clone().requires_grad_()
        if len(self) > 1:
            weight = nn.Parameter(value.detach().repeat(len(self)))
            guard([weight], len(self))
        WATCHED.get([]).append(weight)
        return weight

    def per_row(self, values: Tensor, rows: int) -> Tensor:
        """`[rows]`: each member's value in `values` `[S]`, at each of its rows."""
        if len(self) == 1:
            return values.expand(rows)
        return values.expand(rows_each(rows, len(self), "rows"), len(self)).flatten()

    def mean(self, values: Tensor) -> Tensor:
        """Each member's mean of `values` `[..., N]`: `[S]`, or `[]` for a stack of one."""
        return values.mean() if len(self) == 1 else self._columns(values).mean(0)

    def standardize(self, values: Tensor) -> Tensor:
        """`values` `[..., N]`, with a mean of 0 and a deviation of 1 for each member."""
        if len(self) == 1:
            return (values - values.mean()) / (values.std(correction=0) + 1e-8)
        columns = self._columns(values)
        return ((columns - columns.mean(0)) / (columns.std(0, correction=0) + 1e-8)).view_as(values)

    def backward(self, loss: Tensor, inputs: Sequence[Tensor] | None = None) -> None:
        """As `loss.backward()`, for a loss that is a mean over all rows.

        It is a little quicker, and also takes a mean that is written as `x.sum() / len(x)` or as a
        weighted sum. Divide a term that is truly a sum by `len(stack)`.
        """
        if len(self) == 1:
            torch.autograd.backward(loss, inputs=inputs)
        else:
            backward(loss, len(self), inputs)

    @torch.no_grad()
    def clip_grad_norm_(self, parameters: Tensor | Iterable[Tensor], max_norm: float) -> Tensor:
        """As torch's, but for each member alone. Returns the norms `[S]`, or `[]` for one."""
        if len(self) == 1:
            return nn.utils.clip_grad_norm_(parameters, max_norm)
        weights = [parameters] if isinstance(parameters, Tensor) else parameters
        grads = [x.grad for x in weights if x.grad is not None]
        if not grads:
            return torch.zeros(len(self))
        if any(not grad.ndim or len(grad) % len(self) for grad in grads):
            raise ValueError("every weight must come from stack.module or stack.parameter")
        grads = [grad.view(len(self), -1) for grad in grads]
        norms: Tensor = torch.cat(grads, 1).norm(dim=1, keepdim=True)
        scale = (max_norm / (norms + 1e-6)).clamp(max=1)
        for grad in grads:
            grad.mul_(scale)
        return norms[:, 0]

    def buffer(self, buffer: BufferT) -> BufferT:
        """An empty ring or prioritised buffer like `buffer`, for each member.

        `sample(n)` then gives each member `n` of its own rows, and `len` counts the rows of one.
        """
        if not isinstance(buffer, RingBuffer | PrioritizedBuffer) or len(buffer):
            raise TypeError(f"a stack takes an empty ring or prioritised buffer, got {buffer!r}")
        if len(self) == 1:
            return buffer
        if not type(buffer).__module__.startswith("rl_mind.data"):
            raise TypeError(f"cannot stack {type(buffer).__name__}: its own methods would be lost")
        if isinstance(buffer, RingBuffer):
            return cast(BufferT, StackedRingBuffer(buffer, len(self)))
        return cast(BufferT, StackedPrioritizedBuffer(buffer, len(self)))

    def minibatches(self, data: DataT, batch_size: int) -> Iterator[DataT]:
        """Yield every row of `data` once, with `batch_size` of each member's in each batch."""
        if len(self) == 1:
            return minibatches(data, batch_size)
        size, batch_size = len(self), whole_number("batch_size", batch_size)
        turns = torch.rand(rows_each(len(data), size, "data"), size, device="cpu").argsort(0)
        order = turns * size + torch.arange(size, device="cpu")
        return (take_rows(data, rows.flatten()) for rows in order.split(batch_size) if len(rows))

    def _columns(self, values: Tensor) -> Tensor:
        """`[rows, S]`."""
        rows = (1, *values.squeeze(-1).shape)[-1]  # A column `[N, 1]` will do.
        rows_each(rows, len(self), f"the last dimension of {list(values.shape)}")
        return values.reshape(-1, len(self))


def _states_from(seeds: Iterable[int]) -> list[dict[str, Any]]:
    states = []
    with generators_preserved():
        for seed in seeds:
            reseed_generators(seed)
            states.append(generator_states())
    return states


def _mixed(seed: int, label: object) -> int:
    return random.Random(f"{seed} {label}").getrandbits(32)

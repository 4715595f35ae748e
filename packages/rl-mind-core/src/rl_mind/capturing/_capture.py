"""Choosing, at each call, whether to replay, to record or to call the function."""

import functools
import operator
import traceback
import warnings
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.nn.modules import module as modules
from torch.optim import optimizer as optimizers
from torch.utils._pytree import tree_leaves

from rl_mind.capturing._arguments import Arguments
from rl_mind.capturing._guards import Guards
from rl_mind.capturing._observer import Observer
from rl_mind.capturing._reads import MISSING, Line, Reads, UnfitError
from rl_mind.capturing._recorder import Recorder

P = ParamSpec("P")
R = TypeVar("R")

_RECORDINGS = 16  # For as many kinds of arguments.
_PRICE = 100  # A recording takes about the time that this many replays save.
_HOOKS = [
    *(x for name, x in vars(modules).items() if name.startswith("_global") and "hooks" in name),
    *(optimizers._global_optimizer_pre_hooks, optimizers._global_optimizer_post_hooks),
]


class NotReplayedWarning(UserWarning):
    """A captured function is called as usual. Its results are right, but come no sooner."""


def capture(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function of tensors quicker, by replaying its operations without Python or autograd.

    The first calls run as usual, and the third is recorded: the forward pass, the backward pass
    and the optimiser's step. A later call replays it, if the arguments have the same shapes and
    nothing that the function's code reads has changed, apart from the values in tensors. Otherwise
    the function is called. Either way, the numbers are those of eager torch.

    A function that does anything but tensor operations, such as counting, printing or calling
    `.item()`, is always called, and a `NotReplayedWarning` names the line, once. So is one that
    uses a GPU.

    Args:
        function: A function or a method. It takes and returns tensors, alone or in structs,
            tuples, lists and dicts. Other arguments, such as networks and flags, select one of
            several recordings. A number that keeps changing should be a tensor.

    Example:
        >>> net = torch.nn.Linear(3, 1)
        >>> optimizer = torch.optim.Adam(net.parameters())
        >>> @capture
        ... def update(obs, target):
        ...     loss = (net(obs) - target).square().mean()
        ...     optimizer.zero_grad()
        ...     loss.backward()
        ...     optimizer.step()
        ...     return loss.detach()
        >>> losses = [update(torch.randn(8, 3), torch.randn(8, 1)) for _ in range(10)]
    """
    if isinstance(function, MethodType):  # So that a copy of the object gets its own method.
        return MethodType(capture(function.__func__), function.__self__)
    if not callable(function):
        raise TypeError(f"capture takes a function, as in capture(update), not {function!r}")
    captured = _Captured(function)

    @functools.wraps(function, updated=())
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        result: R = captured.call(args, kwargs)
        return result

    return wrapper


@dataclass
class _Entry:
    """What is known of the calls with one kind of arguments."""

    owners: list[object]  # While these live, the ids in the key mean the same objects.
    wait: int = 1  # Plain calls before the next look. The first may set things up.
    misses: int = 0
    reads: Reads | None = None
    recording: tuple[Guards, Callable[..., Any]] | None = field(default=None, repr=False)


class _Captured:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.entries: dict[Hashable, _Entry] = {}
        self.credit = 6.0 * _PRICE  # So that recording never costs much more than it has saved.
        self.plain_calls = 0  # Since the last replay.
        self.cause = UnfitError("is not called twice with the same kind of arguments")
        self.has_warned = False

    def __reduce__(self) -> tuple[object, ...]:
        return _Captured, (None,), {"function": self.function}

    def call(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        plain = functools.partial(self.function, *args, **kwargs)
        if _is_watched():
            return plain()
        arguments = Arguments(args, kwargs)
        entry = self.entries.get(arguments.key) or self._add(arguments)
        if entry.recording and (result := self._replay(entry, arguments)) is not MISSING:
            self.credit, self.plain_calls, entry.misses = min(self.credit + 1, 10 * _PRICE), 0, 0
            return result
        self.credit, self.plain_calls = self.credit + 0.05, self.plain_calls + 1
        if self.plain_calls == 50:
            self._warn(self.cause)
        if entry.recording or entry.wait or self.credit < _PRICE:
            entry.wait = max(entry.wait - 1, 0)
            return plain()
        result, unfit = self._look(entry, plain, arguments, lambda: Arguments(args, kwargs))
        if unfit:
            entry.reads, entry.wait = None, 10 * _PRICE
            self._warn(unfit)
        return result

    def _add(self, arguments: Arguments) -> _Entry:
        entries, key = self.entries, arguments.key
        if entries:
            self.cause = UnfitError(
                "keeps getting other shapes, numbers or objects as arguments. Pass what changes as "
                "a tensor of one shape"
            )
        if len(entries) >= _RECORDINGS:
            del entries[min(entries, key=lambda old: entries[old].recording is not None)]
        owners = [
            weakref.ref(x, lambda _: entries.pop(key, None)) if type(x).__weakrefoffset__ else x
            for x in arguments.objects
        ]
        return entries.setdefault(key, _Entry(owners))

    def _replay(self, entry: _Entry, arguments: Arguments) -> Any:
        assert entry.recording
        guards, replay = entry.recording
        if change := guards.change():
            reason = f"reads {change.path}, which keeps changing. Pass it as a tensor"
            self.cause = UnfitError(reason, change.line)
        else:
            try:
                if (result := replay(*arguments.tensors)) is not MISSING:
                    return result
            except Exception as error:
                for frame, number in traceback.walk_tb(error.__traceback__):
                    lines = frame.f_globals["LINES"] if frame.f_code is replay.__code__ else {}
                    if line := lines.get(number):
                        error.add_note(f"This was a replay of line {line.number} of {line.file}.")
                raise
            self.cause = UnfitError("keeps taking another branch, by a tensor or a gradient")
        entry.misses += 1
        if entry.misses == 3:
            entry.recording, entry.misses = None, 0
        return MISSING

    def _look(
        self,
        entry: _Entry,
        plain: Callable[[], Any],
        arguments: Arguments,
        describe: Callable[[], Arguments],
    ) -> tuple[Any, UnfitError | None]:
        """Call the function. Learn its names the first time, and record it after that."""
        if (reads := entry.reads) is None:
            reads = Reads()
            result, entry.reads = Observer(reads).run(plain), reads
            return result, reads.unfit
        self.credit -= _PRICE
        name = getattr(self.function, "__name__", "self")
        given = [*arguments.objects, *map(type, arguments.containers)]
        try:
            guards = Guards(reads, [(name, self.function), *((_label(x), x) for x in given)])
            recorder, known = Recorder(reads, guards, arguments), len(reads)
        except UnfitError as unfit:
            return plain(), unfit
        entry.reads = None  # Unless the call returns.
        result, entry.reads = recorder.run(plain), reads
        if unfit_call := reads.unfit or _effect(guards, arguments, describe()):
            return result, unfit_call
        if len(reads) > known:  # It may have changed something that was not being watched.
            return result, None
        try:
            replay = recorder.replay(result)
        except UnfitError as unfit:
            return result, UnfitError(str(unfit), reads.line)
        guards.reached.clear()
        # Some of torch takes another route while it is recorded. The call has changed nothing but
        # tensors, so it can be taken back, and a replay compared with a plain call.
        outcomes = []
        for attempt in (functools.partial(replay, *arguments.tensors), plain):
            recorder.undo.restore()
            result = attempt()
            outcomes.append([*map(_digest, [*recorder.undo.current(), *tree_leaves(result)])])
        if outcomes[0] != outcomes[1]:
            return result, UnfitError("would give other numbers in a replay")
        entry.recording = guards, replay
        return result, None

    def _warn(self, unfit: UnfitError) -> None:
        if not self.has_warned:
            self.has_warned = True
            code = getattr(self.function, "__code__", capture.__code__)
            file, number = unfit.line or Line(code.co_filename, code.co_firstlineno)
            name = getattr(self.function, "__name__", type(self.function).__name__)
            message = f"{name} is called as usual, and not replayed, because it {unfit}."
            warnings.warn_explicit(message, NotReplayedWarning, file, number)


def _label(given: object) -> str:
    return given.__name__ if isinstance(given, type) else type(given).__name__


def _is_watched() -> bool:
    """Whether something, such as `rl-mind check` or `vmap`, must see or alter each operation."""
    return bool(
        any(_HOOKS)
        or torch._C._len_torch_function_stack()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch.is_autocast_enabled("cpu")
        or torch.is_anomaly_enabled()
        or torch._C._get_tracing_state()
        or torch.compiler.is_compiling()
    )


def _effect(guards: Guards, before: Arguments, after: Arguments) -> UnfitError | None:
    """What a call did that a replay would not."""
    if change := guards.change():
        return UnfitError(f"changes {change.path}. Move that out of the function", change.line)
    if before.key != after.key or any(map(operator.is_not, before.tensors, after.tensors)):
        return UnfitError("changes its arguments, or a setting of torch")
    return None


def _digest(value: object) -> object:
    if not isinstance(value, Tensor):
        return None
    flat = value.detach().clone(memory_format=torch.contiguous_format).reshape(-1)
    return value.shape, value.dtype, hash(flat.view(torch.uint8).numpy().tobytes())

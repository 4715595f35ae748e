"""Choosing, at each call, whether to replay, to record or to call the function."""

import functools
import operator
import traceback
import warnings
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.nn.modules import module as modules
from torch.optim import optimizer as optimizers
from torch.utils._pytree import tree_leaves

from rl_mind.capturing._arguments import Arguments
from rl_mind.capturing._guards import Guards
from rl_mind.capturing._observer import Observer
from rl_mind.capturing._reads import MISSING, MOVE, Line, Reads, UnfitError
from rl_mind.capturing._recorder import Recorder

P = ParamSpec("P")
R = TypeVar("R")

_RECORDINGS = 16  # For as many kinds of arguments.
_PRICE = 50  # Of a recording, in plain calls.
_MOST_DEBT = 1000  # Beyond it, the function is simply called until the round ends.
_ROUND = 5000  # Calls.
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
    if not isinstance(function, FunctionType):  # Such as a network, which a copy must not share.
        return captured

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        result: R = captured(*args, **kwargs)
        return result

    return wrapper


@dataclass
class _Entry:
    """What is known of the calls with one kind of arguments."""

    owners: list[object]  # While these live, the ids in the key mean the same objects.
    calls: int = 0
    misses: int = 0
    is_unfit: bool = False
    is_idle: bool = True
    reads: Reads | None = None
    recording: tuple[Guards, Callable[..., Any]] | None = None


class _Captured:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.entries: dict[Hashable, _Entry] = {}
        self.calls = 0
        self.debt = 0.0  # It grows with plain calls and recordings, and shrinks with replays.
        self.cause = UnfitError("")
        self.has_warned = False

    def __reduce__(self) -> tuple[object, ...]:
        return _Captured, (None,), {"function": self.function}

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        plain = functools.partial(self.function, *args, **kwargs)
        self.calls += 1
        if self.calls % _ROUND == 0:  # What failed gets another chance, and old objects are freed.
            self.debt = min(self.debt, 0.9 * _MOST_DEBT)
            for key, old in list(self.entries.items()):
                if old.is_idle:
                    self.entries.pop(key, None)
                old.is_idle = True
        if self.debt > _MOST_DEBT:
            self._warn(self.cause)
        if self.debt > _MOST_DEBT or _is_watched():
            return plain()
        arguments = Arguments(args, kwargs)
        entry = self.entries.get(arguments.key) or self._add(arguments)
        if entry.recording and (result := self._replay(entry, arguments)) is not MISSING:
            self.debt, entry.misses, entry.is_idle = max(self.debt - 0.25, 0), 0, False
            return result
        self.debt, entry.calls = self.debt + (0.2 if entry.is_unfit else 1), entry.calls + 1
        if entry.recording or entry.is_unfit or entry.calls == 1:  # The first may set things up.
            return plain()
        result, unfit = self._look(entry, plain, arguments, lambda: Arguments(args, kwargs))
        if unfit:
            entry.reads, entry.is_unfit = None, True
            self._warn(unfit)
        return result

    def _add(self, arguments: Arguments) -> _Entry:
        entries, key, self.cause = self.entries, arguments.key, UnfitError(arguments.why_new())
        if len(entries) >= _RECORDINGS:
            entries.pop(min(list(entries.items()), key=lambda x: x[1].calls)[0], None)
        owners = [
            weakref.ref(x, lambda _: entries.pop(key, None)) if type(x).__weakrefoffset__ else x
            for x in arguments.objects
        ]
        return entries.setdefault(key, _Entry(owners))

    def _replay(self, entry: _Entry, arguments: Arguments) -> Any:
        assert entry.recording
        guards, replay = entry.recording
        if change := guards.change():
            remedy = "Pass it as an argument: a tensor, or a bool if it only decides a branch"
            reason = f"reads {change.path}, which keeps changing. {remedy}"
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
            self.cause = UnfitError("keeps taking another branch. Decide outside, and pass a bool")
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
        self.debt += _PRICE
        name = getattr(self.function, "__name__", "self")
        given = [*arguments.objects, *map(type, arguments.containers)]
        try:
            guards = Guards(reads, [(name, self.function), *((_label(x), x) for x in given)])
            recorder, known = Recorder(reads, guards, arguments), len(reads)
        except UnfitError as unfit:
            reads.unfit = unfit.with_traceback(None)
        if reads.unfit:
            return plain(), reads.unfit
        entry.reads = None  # Unless the call returns.
        result, entry.reads = recorder.run(plain), reads
        if unfit_call := _effect(reads, guards, arguments, describe()) or reads.unfit:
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


def _effect(reads: Reads, guards: Guards, before: Arguments, after: Arguments) -> UnfitError | None:
    """What a call did that a replay would not."""
    if change := guards.change():
        return UnfitError(f"changes {change.path}. {MOVE}", change.line)
    if before.key != after.key or any(map(operator.is_not, before.tensors, after.tensors)):
        return UnfitError("changes its arguments, or a setting of torch")
    for name in before.unread:
        if reads.any_name or name in reads.names or name in reads.trusted_names:
            return UnfitError(f"reads the attribute {name} of a tensor that it is given")
    return None


def _digest(value: object) -> object:
    if not isinstance(value, Tensor):
        return None
    flat = value.detach().clone(memory_format=torch.contiguous_format).reshape(-1)
    return value.shape, value.dtype, hash(flat.view(torch.uint8).numpy().tobytes())

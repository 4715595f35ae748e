"""Writing down the tensor operations of a call, as a straight line of Python."""

import contextlib
import functools
import gc
import re
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, ParamSpec

import torch
from torch import Tensor
from torch.optim import optimizer as optimizers
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rl_mind.capturing._arguments import Arguments, assembled, parts_of
from rl_mind.capturing._guards import SCALARS, Guards, fault_of, is_stock_optimizer
from rl_mind.capturing._reads import MISSING, Line, Reads, UnfitError
from rl_mind.capturing._undo import Undo

P = ParamSpec("P")
aten = torch.ops.aten

OBSERVER: ContextVar["Observer | None"] = ContextVar("observer", default=None)
READS_VALUE = "reads a tensor's value in Python. Return the tensor, and read it outside"
_HAS_VALUE_SHAPE = "makes a tensor whose shape depends on values. Multiply by a mask instead"
# These read memory or move a generator, and no operation shows it.
UNSEEN = dict.fromkeys(("tolist", "numpy", "_tensor_str", "apply_", "map_", "tofile"), READS_VALUE)
UNSEEN |= dict.fromkeys(("data_ptr", "untyped_storage", "storage_offset", "_version"), READS_VALUE)
UNSEEN |= dict.fromkeys(("_pack_padded_sequence", "tensor_split", "ctc_loss"), _HAS_VALUE_SHAPE)
UNSEEN |= dict.fromkeys(
    ("manual_seed", "seed", "initial_seed", "get_state", "set_state", "clone_state"),
    "seeds or saves a generator. Move that out of the function",
)


def always_called(function: Callable[P, None]) -> Callable[P, None]:
    """Have a replay really call `function`, which must only keep the tensors that it is given.

    It may be called twice in place of once, and no captured code may read what it keeps.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> None:
        if (observer := OBSERVER.get()) is None:
            return function(*args, **kwargs)
        observer.begin_call(function, args, kwargs)
        try:
            return function(*args, **kwargs)
        finally:
            observer.reads.is_paused = False

    return wrapper


class Observer:
    """Follows the Python of a call, but not into what a replay would really call."""

    def __init__(self, reads: Reads) -> None:
        self.reads = reads

    def begin_call(self, function: Any, args: Any, kwargs: Any) -> None:
        self.reads.is_paused = True

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        token, was_collecting = OBSERVER.set(self), gc.isenabled()
        gc.disable()  # Or the finalisers of unrelated objects would be followed too.
        try:
            with (
                optimizers.register_optimizer_step_pre_hook(self._before_step),
                optimizers.register_optimizer_step_post_hook(self._after_step),
                self.reads.following(),
            ):
                yield
        finally:
            OBSERVER.reset(token)
            if was_collecting:
                gc.enable()

    def _before_step(self, optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
        if OBSERVER.get() is self and is_stock_optimizer(optimizer):
            if any(x is not None for x in (*args[1:], *kwargs.values())):
                self.reads.refuse("gives a closure to an optimiser")
            self.begin_call(type(optimizer).step, (optimizer,), {})

    def _after_step(self, *_: object) -> None:
        if OBSERVER.get() is self:
            self.reads.is_paused = False


class _Root(NamedTuple):
    """The variable that holds some memory in a replay. Other tensors there are views of it."""

    name: str
    layout: tuple[Any, ...]


class Recorder(Observer):
    """Records a call. In the text, `a0` is an input, `v0` a result and `c0` a constant."""

    def __init__(self, reads: Reads, guards: Guards, arguments: Arguments) -> None:
        super().__init__(reads)
        self.weights = [x for x in guards.tensors if x.requires_grad or "grad" in reads.names]
        self.undo = Undo(self.weights)
        self.function: Any = None  # The function of torch that is running.
        self._guards, self._arguments = guards, arguments
        self._lines: list[tuple[str, Line | None]] = []
        self._constants: dict[str, Any] = {}
        self._versions = [(tensor, tensor._version) for tensor in guards.tensors]
        self._gradients = [weight.grad for weight in self.weights]
        self._roots: dict[Hashable, _Root | None] = {}
        self._borrowed: set[str] = set()
        self._used_gradients: dict[str, str] = {}
        for tensor in guards.tensors:
            self._add_root(tensor, self._constant(tensor.data))
        for index, tensor in enumerate(arguments.tensors):
            self._add_root(tensor, f"a{index}")
        for index, gradient in enumerate(self._gradients):
            if gradient is not None:
                self._add_root(gradient, f"g{index}")
        self._emit(f"g = [x.grad for x in {self._constant(self.weights)}]")
        self._emit(f"if [x is None for x in g] != {[x is None for x in self._gradients]}: {_MISS}")

    def record(self, call: Callable[[], object]) -> object:
        with _Functions(self), _Operations(self), self.observing():
            return call()

    def replay(self, result: object) -> Callable[..., Any]:
        """A function of the inputs, which gives `MISSING` where eager torch would do otherwise."""
        self._note_gradients()
        changed = [tensor for tensor, version in self._versions if tensor._version != version]
        self._emit(f"torch.autograd.graph.increment_version({self._constant(changed)})")
        self._emit(f"return {self._value(result)}")
        lines = self._lines
        lines[2:2] = [(line, None) for line in self._used_gradients.values()]
        # What comes after the last check is never taken back.
        last = max((i for i, (text, _) in enumerate(lines) if _RETREAT in text), default=0)
        lines = [x for i, x in enumerate(lines) if i < last or not x[0].startswith("undo.")]
        lines.insert(0, (f"undo = Undo({self._constant(self.weights)})" if last else "pass", None))
        texts, seen = [], set()
        for text, _ in reversed(lines):  # Memory is freed after its last use, while still cached.
            spent = set(re.findall(r"\bv\d+\b", text)) - seen
            seen |= spent
            texts.append(
                f"{text}; del {', '.join(spent)}" if spent and "return" not in text else text
            )
        inputs = ", ".join(f"a{index}" for index in range(len(self._arguments.tensors)))
        text = "\n    ".join([f"def replay({inputs}):", *reversed(texts)])
        names = {"torch": torch, "Undo": Undo, "MISSING": MISSING, "assembled": assembled}
        names |= {**self._constants, "LINES": [None, None, *(line for _, line in lines)]}
        exec(compile(text, "<replay>", "exec"), names)
        replay: Callable[..., Any] = names.pop("replay")
        return replay

    def begin_call(self, function: Any, args: Any, kwargs: Any) -> None:
        super().begin_call(function, args, kwargs)
        with self.noting(), torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            self._note_gradients()
            given = [self._value(x, is_read=True) for x in (args, kwargs)]
            if is_stock_optimizer(args[0]):
                self.undo.keep_optimizer(args[0])
                self._emit(f"undo.keep_optimizer({self._value(args[0])})")
            self._emit(f"{self._constant(function)}(*{given[0]}, **{given[1]})")

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except UnfitError as error:
            self.reads.refuse(str(error))

    def before(self, op: Any, args: Any, kwargs: Any) -> str:
        """Check an operation, and keep what it will change. Return the text of its call."""
        if op.namespace != "aten" or op.overloadpacket in (
            aten.set_,
            aten.resize_,
            aten.resize_as_,
        ):
            raise UnfitError(f"uses the operation {op}")
        if torch.is_inference_mode_enabled():
            raise UnfitError("runs in inference mode. Use torch.no_grad()")
        is_indexed = op is aten.index.Tensor and not any(map(_is_mask, args[1]))
        if torch.Tag.dynamic_output_shape in op.tags and not is_indexed:
            raise UnfitError(_HAS_VALUE_SHAPE)
        self._note_gradients()
        given = dict(zip((x.name for x in op._schema.arguments), args, strict=False)) | kwargs
        for argument in op._schema.arguments:
            is_written = argument.alias_info and argument.alias_info.is_write
            if is_written or argument.name.startswith("running_"):  # Batch norm does not say so.
                for tensor in tree_leaves(given.get(argument.name)):
                    self._keep(tensor, op, argument.is_out)
        if torch.Tag.nondeterministic_seeded in op.tags:
            generator = given.get("generator") or torch.default_generator
            self.undo.keep_generator(generator)
            self._emit(f"undo.keep_generator({self._constant(generator)})")
        texts = [*map(self._operand, args), *(f"{k}={self._operand(x)}" for k, x in kwargs.items())]
        call = f"{self._constant(op._op)}({', '.join(texts)})"
        if "rnn" in str(op):  # Its kernel prepares for a backward pass only in grad mode.
            mode = "enable_grad" if torch.is_grad_enabled() else "no_grad"
            return f"torch.{mode}()(lambda: {call})()"
        return call

    def after(self, op: Any, call: str, result: Any) -> None:
        if isinstance(result, bool):
            self._emit(f"if {call} is not {result}: {_RETREAT}")
        elif isinstance(result, int | float):
            if self.function is not torch.nn.functional.one_hot:  # Which only checks the range.
                raise UnfitError(READS_VALUE)
        else:
            many = isinstance(result, tuple | list)
            results = result if many else [result]
            names = [self._name(x, f"v{len(self._lines)}{i:04}") for i, x in enumerate(results)]
            is_written = op._schema.is_mutable and torch.Tag.inplace_view not in op.tags
            if set(names) - {"_"}:
                self._emit(f"{', '.join(names)}{',' * many} = {call}")
            elif is_written or result is None:  # Else it is a view, which is made where it is used.
                self._emit(call)

    def lift(self, tensor: Tensor) -> None:
        """Note a tensor that was made from Python values or from an array."""
        if self.function is _FROM_TENSORS:
            raise UnfitError("makes a tensor from a list of tensors. Use torch.stack")
        name = self._name(tensor, f"v{len(self._lines)}")
        if name != "_":
            copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)
            if not tensor.untyped_storage().resizable():
                self._borrowed.add(name)
            self._emit(f"{name} = {self._constant(copy.copy_(tensor))}.clone()")

    def _keep(self, tensor: Tensor | None, op: Any, is_out: bool) -> None:
        if tensor is None or torch.Tag.inplace_view in op.tags:
            return
        name = self._root(tensor).name
        if name in self._borrowed or (is_out and not tensor.numel()):
            raise UnfitError("writes into an array, or into an empty tensor")
        if not name.startswith("v"):
            self.undo.keep(tensor)
            self._emit(f"undo.keep({self._operand(tensor)})")

    def _note_gradients(self) -> None:
        for index, weight in enumerate(self.weights):
            if weight.grad is not self._gradients[index]:
                self._gradients[index] = weight.grad
                self._emit(f"{self._constant(weight)}.grad = {self._value(weight.grad)}")

    def _name(self, result: object, name: str) -> str:
        """Give `name` to a result in new memory. Others are called `_`."""
        if not isinstance(result, Tensor):
            return "_"
        if fault := fault_of(result):
            raise UnfitError(f"makes a tensor that {fault}")
        if _memory(result) in self._roots:
            return "_"
        self._add_root(result, name)
        return name

    def _add_root(self, tensor: Tensor, name: str) -> None:
        if fault := fault_of(tensor):
            raise UnfitError(f"uses a tensor that {fault}")
        first = self._roots.setdefault(_memory(tensor), _Root(name, _layout(tensor)))
        if first and first.name != name and not (first.name[0] == name[0] != "g"):
            self._roots[_memory(tensor)] = None  # In the next call, the two may be apart.

    def _root(self, tensor: Tensor) -> _Root:
        is_plain = type(tensor) in (Tensor, torch.nn.Parameter) and not fault_of(tensor)
        if not is_plain or _memory(tensor) not in self._roots:
            raise UnfitError("uses a tensor that cannot be watched")
        if (root := self._roots[_memory(tensor)]) is None:
            raise UnfitError("has an argument or a gradient that shares memory with other tensors")
        if root.name.startswith("g"):
            self._used_gradients[root.name] = (
                f"if ({root.name} := g[{root.name[1:]}]).requires_grad or {root.name}.is_sparse "
                f"or {root.name}.stride() != {root.layout[1]}: {_MISS}"
            )
        return root

    def _operand(self, value: object) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._operand, value))}]"
        if not isinstance(value, Tensor):
            return self._constant(value)
        (name, layout), (shape, stride, offset) = self._root(value), _layout(value)
        if name.startswith("c"):
            return self._constant(value.data)
        if (shape, stride, offset) == layout:
            return name
        start = "" if offset == layout[2] else f", {name}.storage_offset() + {offset - layout[2]}"
        return f"{name}.as_strided({shape}, {stride}{start})"

    def _value(self, value: Any, is_read: bool = False) -> str:
        """The text for a value that leaves the replay, to be kept or only read."""
        if type(value) in SCALARS or id(value) in self._guards.reached:
            return self._constant(value)
        for index, tensor in enumerate(self._arguments.tensors):
            if value is tensor:
                return f"a{index}"
        if type(value) is Tensor and not vars(value):
            if value.requires_grad and not is_read and _is_live(value.grad_fn):
                raise UnfitError(
                    "returns a tensor with a graph. Detach it, or call backward inside"
                )
            text = self._operand(value)
            return f"{text}.detach()" if text.startswith("c") else text
        parts = parts_of(value)
        if parts is None or any(value is given for given in self._arguments.containers):
            raise UnfitError(f"returns a {type(value).__name__}. Return new tensors or structs")
        texts = (f"{self._value(k)}: {self._value(x, is_read)}" for k, x in parts.items())
        return f"assembled({self._constant(type(value))}, {{{', '.join(texts)}}})"

    def _constant(self, value: object) -> str:
        self._constants[name := f"c{len(self._constants)}"] = value
        return name

    def _emit(self, text: str) -> None:
        self._lines.append((text, self.reads.line))


_MISS, _RETREAT = "return MISSING", "undo.restore(); return MISSING"
_FROM_TENSORS = object()


class _Operations(TorchDispatchMode):
    """Sees each operation below autograd, those of the backward pass too."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.recorder = recorder

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder, reads, kwargs = self.recorder, self.recorder.reads, kwargs or {}
        if reads.is_paused or reads.unfit or op.namespace == "profiler":
            return op(*args, **kwargs)
        reads.is_paused, call = True, None
        try:
            with torch._C.DisableTorchFunction():
                with recorder.noting():
                    is_lift = op is aten.lift_fresh.default
                    call = recorder.lift(args[0]) if is_lift else recorder.before(op, args, kwargs)
                result = op(*args, **kwargs)
                with recorder.noting():
                    if call:
                        recorder.after(op, call, result)
            return result
        finally:
            reads.is_paused = False


class _Functions(TorchFunctionMode):
    """Sees the values that are read without an operation, as by `torch.tensor([loss])`."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder, kwargs = self.recorder, kwargs or {}
        if recorder.reads.is_paused:
            return func(*args, **kwargs)
        if func in (Tensor.__float__, Tensor.__int__, Tensor.__index__):
            recorder.reads.refuse(READS_VALUE)
        given = [*args, *kwargs.values()]
        if func in (Tensor.__getitem__, Tensor.__setitem__) and type(args[1]) is tuple:
            given[1:2] = args[1]
        counts_classes = func is torch.nn.functional.one_hot and given[1:] in ([], [-1])
        is_listed = any(_holds_tensor(x) for x in given if isinstance(x, list | tuple))
        recorder.function = _FROM_TENSORS if is_listed or counts_classes else func
        try:
            return func(*args, **kwargs)
        finally:
            recorder.function = None


def _holds_tensor(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_tensor, value))
    return isinstance(value, Tensor)


def _memory(tensor: Tensor) -> Hashable:
    return weakref.ref(tensor.untyped_storage()), tensor.dtype


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset()


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _is_live(start: Any) -> bool:
    """Whether a gradient could still flow from this node of a graph to a weight."""
    waiting, seen = [start], {None, start}
    while waiting:
        if (node := waiting.pop()) is None or hasattr(node, "variable"):
            return True
        with contextlib.suppress(RuntimeError):  # A backward pass has freed what it saved.
            for name in dir(node):
                if name.startswith("_saved_"):
                    getattr(node, name)
            waiting += (earlier := {each for each, _ in node.next_functions} - seen)
            seen |= earlier
    return False

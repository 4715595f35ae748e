"""Writing down the tensor operations of a call, or finding that a replay could go wrong."""

import collections
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rl_mind.capturing._arguments import Arguments, parts_of
from rl_mind.capturing._guards import SCALARS, Guards, is_stock_optimizer
from rl_mind.capturing._observer import Observer
from rl_mind.capturing._program import RETREAT, Program
from rl_mind.capturing._reads import (
    CATCHES,
    MOVE,
    PRODUCT,
    READS_VALUE,
    SHAPED_BY_VALUES,
    Reads,
    UnfitError,
)
from rl_mind.capturing._undo import Undo

aten = torch.ops.aten

_BYTES_WORTH_AN_OPERATION = 30_000  # Keeping so many costs what replaying one operation saves.
# `torch.add` is called sooner than `aten.add.Tensor`, and for these it does the same.
_ARITHMETIC = {"add", "sub", "mul", "div"}
_DIRECT = _ARITHMETIC | {"mm", "bmm", "addmm", "baddbmm", "addcmul", "sum", "mean", "amin", "amax"}
_DIRECT |= {"relu", "tanh", "exp", "log", "neg", "clamp", "where", "cat", "stack", "gather", "pow"}


class Recorder(Observer):
    """Records a call, and keeps what is needed to `undo` it."""

    def __init__(self, reads: Reads, guards: Guards, arguments: Arguments) -> None:
        super().__init__(reads)
        self._weights = guards.tensors  # Any may be unfrozen inside the call.
        self.undo = Undo(self._weights)
        self._guards, self._arguments = guards, arguments
        self._program = Program(guards.tensors, arguments.tensors, self._weights)
        self._versions = [(x, x._version) for x in guards.tensors if not x.is_inference()]
        self._gradients = [weight.grad for weight in self._weights]
        self._borrowed: set[str] = set()  # The variables that stand for the memory of arrays.
        self._is_given_tensors = self._checks_classes = False  # Of the function that is running.
        found = filter(is_stock_optimizer, guards.reached.values())
        self._optimizers = {x: _contents(x) for x in found}  # As their last step left them.

    def run(self, call: Callable[[], Any]) -> Any:
        with _Functions(self.on_function), _Operations(self.on_operation):
            return super().run(call)

    def replay(self, result: object) -> Callable[..., Any]:
        self._check_optimizers()
        self._note_gradients()
        changed = [tensor for tensor, version in self._versions if tensor._version != version]
        self._add(f"torch.autograd.graph.increment_version({self._program.constant(changed)})")
        return self._program.compiled(self._value(result))

    def begin_call(self, function: Any, args: Any, kwargs: Any) -> None:
        super().begin_call(function, args, kwargs)
        with self._noting():
            self._note_gradients()
            given = [self._value(x, is_read=True) for x in args]
            given += [f"**{self._value(kwargs, is_read=True)}"] if kwargs else []
            if is_stock_optimizer(args[0]):
                self._check_optimizers()
                self.undo.keep_optimizer(args[0])
                self._add(f"undo.keep_optimizer({given[0]})")
            self._add(f"{self._program.constant(function)}({', '.join(given)})")

    def on_function(self, function: Any, args: Any, kwargs: Any) -> Any:
        """See the values that are read without an operation, as by `torch.tensor([loss])`."""
        if self.reads.is_paused:
            return function(*args, **kwargs)
        if function in (Tensor.__float__, Tensor.__int__, Tensor.__index__):
            self.reads.refuse(READS_VALUE)
        given = [*args, *kwargs.values()]
        if function in (Tensor.__getitem__, Tensor.__setitem__) and type(args[1]) is tuple:
            given[1:2] = args[1]
        listed = tree_leaves([x for x in given if isinstance(x, list | tuple | collections.deque)])
        self._is_given_tensors = any(isinstance(x, Tensor) for x in listed)
        sizes = [x for x in given if type(x) is int and x > 0]
        self._checks_classes = function is torch.nn.functional.one_hot and bool(sizes)
        try:
            return function(*args, **kwargs)
        finally:
            self._is_given_tensors = self._checks_classes = False

    def on_operation(self, op: Any, args: Any, kwargs: Any) -> Any:
        """See each operation below autograd, those of the backward pass too."""
        if self.reads.is_paused or self.reads.unfit or op.namespace == "profiler":
            return op(*args, **kwargs)
        self.reads.is_paused, call = True, None
        try:
            with self._noting():
                if op is aten.lift_fresh.default:
                    self._lift(args[0])
                else:
                    call = self._call(op, args, kwargs)
            result = op(*args, **kwargs)
            with self._noting():
                if call:
                    self._assign(op, call, result)
            return result
        finally:
            self.reads.is_paused = False

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except UnfitError as error:
            self.reads.refuse(str(error))

    def _call(self, op: Any, args: Any, kwargs: Any) -> str:
        """Check an operation, and keep what it will change. Return the text of its call."""
        name, program = op.overloadpacket.__name__, self._program
        if op.namespace != "aten" or name in ("set_", "resize_", "resize_as_"):
            raise UnfitError(f"uses the operation {op}")
        if torch.is_inference_mode_enabled():
            raise UnfitError("runs in inference mode. Use torch.no_grad()")
        if self.reads.catching:
            raise UnfitError(CATCHES)
        if name in ("prod", "cumprod") and args[0].requires_grad:
            raise UnfitError(PRODUCT)
        is_indexed = op is aten.index.Tensor and not any(map(_is_mask, args[1]))
        if torch.Tag.dynamic_output_shape in op.tags and not is_indexed:
            raise UnfitError(SHAPED_BY_VALUES)
        self._note_gradients()
        given = dict(zip((x.name for x in op._schema.arguments), args, strict=False)) | kwargs
        for argument in op._schema.arguments if torch.Tag.inplace_view not in op.tags else ():
            is_written = argument.alias_info and argument.alias_info.is_write
            if is_written or argument.name.startswith("running_"):  # Batch norm does not say so.
                for tensor in tree_leaves(given.get(argument.name)):
                    self._keep(tensor, argument.is_out)
        if torch.Tag.nondeterministic_seeded in op.tags:
            self.undo.keep_generator(generator := given.get("generator") or torch.default_generator)
            self._add(f"undo.keep_generator({program.constant(generator)})")
        texts = [*map(program.operand, args)]
        texts += [f"{key}={program.operand(value)}" for key, value in kwargs.items()]
        is_direct, function = name.removesuffix("_") in _DIRECT and "out" not in kwargs, op._op
        if is_direct and isinstance(args[0], Tensor | list):
            function = getattr(Tensor if name.endswith("_") else torch, name, function)
            is_scaled = name.removesuffix("_") in _ARITHMETIC and type(args[1]) is float
            if is_scaled and getattr(args[0], "dtype", None) is torch.float32:
                texts[1] = program.constant(torch.tensor(args[1], dtype=torch.float32))  # Once.
        call = f"{program.constant(function)}({', '.join(texts)})"
        if "rnn" in name:  # Its kernel prepares for a backward pass only in grad mode.
            return f"torch.{'enable' if torch.is_grad_enabled() else 'no'}_grad()(lambda: {call})()"
        return call

    def _assign(self, op: Any, call: str, result: Any) -> None:
        if isinstance(result, bool):
            if self.undo.size > len(self._program) * _BYTES_WORTH_AN_OPERATION:
                raise UnfitError(f"branches on a tensor after it has changed large ones. {MOVE}")
            self._add(f"if {call} is not {result}: {RETREAT}")
        elif isinstance(result, int | float):
            if not self._checks_classes:  # Its `scatter` checks them again.
                raise UnfitError(READS_VALUE)
        else:
            many = isinstance(result, tuple | list)
            names = [*map(self._program.name, result if many else [result])]
            is_written = op._schema.is_mutable and torch.Tag.inplace_view not in op.tags
            if set(names) - {"_"}:
                self._add(f"{', '.join(names)}{',' * many} = {call}")
            elif result is None or is_written:
                self._add(call)  # Any other makes a view, which is made again where it is used.

    def _lift(self, tensor: Tensor) -> None:
        """Note a tensor that was made from Python values or from an array."""
        # No function is seen during a backward pass, so what it was given is not known.
        if torch._C._current_graph_task_id() != -1:
            raise UnfitError("makes a tensor from Python values in a backward pass. Make it before")
        if self._is_given_tensors:
            raise UnfitError("makes a tensor from a list of tensors. Use torch.stack")
        if (name := self._program.name(tensor)) != "_":
            if tensor.untyped_storage().resizable():
                self._add(f"{name} = {self._program.constant(tensor.clone())}.clone()")
            else:
                self._borrowed.add(name)
                self._add(f"{name} = {self._program.constant(tensor.data)}")

    def _keep(self, tensor: Tensor | None, is_out: bool) -> None:
        if tensor is not None:
            name = self._program.root(tensor).name
            steps = zip(tensor.shape, tensor.stride(), strict=True)
            is_expanded = any(size > 1 and not stride for size, stride in steps)
            if name in self._borrowed or is_expanded or (is_out and not tensor.numel()):
                raise UnfitError("writes into an array, or into an expanded or empty tensor")
            if self._program.is_retyped(tensor):
                raise UnfitError("writes into a view of another dtype")
            if not name.startswith("v"):
                self.undo.keep(tensor)
                self._add(f"undo.keep({self._program.operand(tensor)})")

    def _after_step(self, *given: object) -> None:
        if self.reads.is_paused and given[0] in self._optimizers:
            self._optimizers[given[0]] = _contents(given[0])
        super()._after_step()

    def _check_optimizers(self) -> None:
        """An edit that is put back later is not seen by the guards, but a step depends on it."""
        if any(_contents(optimizer) != left for optimizer, left in self._optimizers.items()):
            raise UnfitError(f"changes the settings or the state of an optimiser. {MOVE}")

    def _note_gradients(self) -> None:
        for index, weight in enumerate(self._weights):
            if (gradient := weight.grad) is not self._gradients[index]:
                self._gradients[index] = gradient
                text = self._value(gradient).removesuffix(".detach()")
                self._add(f"{self._program.constant(weight)}.grad = {text}")

    def _value(self, value: Any, is_read: bool = False) -> str:
        """The text for a value that leaves the replay, to be kept or only read."""
        program, arguments = self._program, self._arguments
        if type(value) in SCALARS or id(value) in self._guards.reached:
            return program.constant(value)
        for index, tensor in enumerate(arguments.tensors):
            if value is tensor:
                return f"a{index}"
        if type(value) is Tensor and not vars(value):
            if value.requires_grad and not is_read and _is_live(value.grad_fn):
                raise UnfitError("returns a tensor with a graph. Detach it, or call backward")
            if program.root(value).name in self._borrowed:
                raise UnfitError("returns a tensor that shares memory with an array. Clone it")
            return f"{program.operand(value)}.detach()"  # An object of its own.
        parts = parts_of(value)
        if parts is None or any(value is given for given in arguments.containers):
            raise UnfitError(f"makes or returns a {type(value).__name__}, and not only tensors")
        texts = (f"{self._value(key)}: {self._value(x, is_read)}" for key, x in parts.items())
        return f"assembled({program.constant(type(value))}, {{{', '.join(texts)}}})"

    def _add(self, text: str) -> None:
        self._program.add(text, self.reads.line)


class _Functions(TorchFunctionMode):
    def __init__(self, handle: Callable[[Any, Any, Any], Any]) -> None:
        self.handle = handle

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.handle(func, args, kwargs or {})


class _Operations(TorchDispatchMode):
    def __init__(self, handle: Callable[[Any, Any, Any], Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.handle = handle

    @classmethod
    def _should_skip_dynamo(cls) -> bool:  # Or torch would import its compiler.
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.handle(func, args, kwargs or {})


def _contents(optimizer: Any) -> list[Any]:
    parts = [*optimizer.param_groups, *optimizer.state.values()]
    return [[x if type(x) in SCALARS else id(x) for x in part.values()] for part in parts]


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

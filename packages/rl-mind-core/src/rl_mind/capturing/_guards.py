"""Everything that a function's Python can see, and whether any of it has changed."""

import builtins
import collections
import dataclasses
import functools
import itertools
import operator
import types
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sized
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rl_mind.capturing._reads import MISSING, MOVE, Line, Reads, UnfitError, is_trusted
from rl_mind.core._fields import Struct

SCALARS: set[type] = {types.NoneType, bool, int, float, complex, str, bytes, range, type(...)}
SCALARS |= {torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size}
_CONTAINERS = (list, set, collections.deque, bytearray, dict, tuple, frozenset)
# For each kind of wrapper, what it holds.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
    collections.defaultdict: ("default_factory",),
}
# These hold nothing that code can read and that changes. A generator's draws are replayed.
_INERT: tuple[type, ...] = (
    *(np.generic, np.dtype, np.ufunc, type(np.mean), torch.finfo, torch.iinfo, torch.Generator),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.WrapperDescriptorType),
    *(types.MethodDescriptorType, types.UnionType, type(Line.file), functools.cached_property),
    types.CodeType,
)
_PLAIN = {object, type, types.SimpleNamespace, collections.OrderedDict, types.ModuleType}
_PLAIN |= {*SCALARS, *_CONTAINERS, *_WRAPPERS, types.FunctionType}
# Packages of compiled functions that only compute, but for the exceptions below.
_PURE = {"builtins", "math", "_operator", "_functools", "itertools", "_abc", "numpy", "torch"}
_IMPURE = {"print", "input", "open", "breakpoint", "eval", "exec", "globals", "__import__"}
_IMPURE |= {"locals", "fromfile", "from_file", "frombuffer", "set_num_threads", "Generator"}


class Place(NamedTuple):
    """How the function's code gets to a value, for messages."""

    path: str
    line: Line | None


class Guards:
    """A snapshot of all that the followed code can reach from `roots`, by the names it uses.

    Attributes:
        reached: The objects found, by id. Clear it when done, since it keeps the roots alive.
        tensors: The tensors among them.

    Raises:
        UnfitError: It reaches something that could change unseen, such as a clock or a file.
    """

    def __init__(self, reads: Reads, roots: Iterable[tuple[str, object]]) -> None:
        self.reached: dict[int, object] = {}
        self.tensors: list[Tensor] = []
        self._reads = reads
        self._getters: list[Callable[[], object]] = []
        self._containers: list[Collection[object]] = []
        self._sized: list[Sized] = []
        self._where: tuple[list[Place], ...] = [], [], []  # For each of those three.
        self._waiting = collections.deque((value, Place(name, None)) for name, value in roots)
        for (_, name), namespace in reads.globals.items():
            for each in (namespace, vars(builtins))[: 1 + (name not in namespace)]:
                self._watch(partial(each.get, name, MISSING), Place(name, reads.variables[name]))
        while self._waiting:
            value, place = self._waiting.popleft()
            if not (type(value) in SCALARS or value is MISSING or id(value) in self.reached):
                self.reached[id(value)] = value
                self._visit(value, place)
        self._check_codes()
        self._before, self._places = self._values(), [*itertools.chain(*self._where)]

    def change(self) -> Place | None:
        """The first place that holds something else now."""
        now = self._values()
        for index in itertools.compress(itertools.count(), map(operator.is_not, now, self._before)):
            new, old = now[index], self._before[index]
            if not (type(new) is type(old) and type(new) in SCALARS and repr(new) == repr(old)):
                return self._places[index]
        return None

    def _values(self) -> list[Any]:
        """All that is watched. It runs at each call, so its loops are in C."""
        return [
            *map(operator.call, self._getters),
            *map(len, self._sized),
            *itertools.chain.from_iterable(self._containers),
        ]

    def _watch(self, getter: Callable[[], object], place: Place) -> None:
        self._getters.append(getter)
        self._where[0].append(place)
        self._waiting.append((getter(), place))

    def _watch_size(self, sized: Sized, place: Place) -> None:
        self._sized.append(sized)
        self._where[1].append(place)

    def _watch_items(self, items: Collection[object], place: Place) -> None:
        if len(items) > 2000:
            raise UnfitError(f"uses {place.path}, which is too long to watch. {_PASS}", place.line)
        if items and not isinstance(items, tuple | frozenset):
            self._containers.append(items)
            self._where[2].extend([place] * len(items))
        self._waiting.extend((item, place) for item in items)

    def _visit(self, value: Any, place: Place) -> None:
        kind = type(value)
        if is_plain_tensor(value):
            self._visit_tensor(value, place)
        elif kind is np.ndarray and value.size <= 2000 and not value.dtype.hasobject:
            self._watch(lambda: hash((value.shape, value.dtype, value.tobytes())), place)
        elif kind is weakref.ref:
            self._watch(value, place)
        elif kind is types.BuiltinFunctionType and not _is_global(value):
            self._waiting.append((value.__self__, place))
        elif kind is types.BuiltinFunctionType or (issubclass(kind, type) and _is_compiled(value)):
            package = str(value.__module__).partition(".")[0]
            is_pure = package in _PURE and "random" not in str(value.__module__)
            is_pure &= value not in (getattr, hasattr, setattr) or place.path == value.__name__
            if not (is_pure or value in _PLAIN) or value.__name__ in _IMPURE:
                raise UnfitError(f"calls {place.path}. {MOVE}", place.line)
        elif issubclass(kind, type):
            self._waiting.extend((base, place) for base in value.__mro__ if not _is_compiled(base))
            self._visit_attributes(value, place)
        elif not issubclass(kind, _INERT):
            self._visit_object(value, place)

    def _visit_tensor(self, tensor: Tensor, place: Place) -> None:
        if (fault := fault_of(tensor)) or tensor.grad_fn:
            fault = fault or "has a graph from before the call. Detach it"
            raise UnfitError(f"uses {place.path}, which {fault}", place.line)
        self.tensors.append(tensor)
        self._watch(partial(tensor.is_set_to, tensor.data), place)
        hooks = ("_backward_hooks", "_post_accumulate_grad_hooks")
        for name in ("requires_grad", *(hooks if tensor.requires_grad else ("grad_fn",))):
            self._watch(partial(getattr, tensor, name), place)
        self._visit_attributes(tensor, place)

    def _visit_object(self, value: Any, place: Place) -> None:
        kind: type = type(value)
        if any(_is_compiled(base) and base not in _PLAIN for base in kind.__mro__):
            remedy = _PASS if isinstance(value, np.ndarray) else MOVE
            reason = f"uses {place.path}, a {kind.__name__} that cannot be watched. {remedy}"
            raise UnfitError(reason, place.line)
        for wrapper, names in _WRAPPERS.items():
            if issubclass(kind, wrapper):
                self._waiting.extend((getattr(value, name), place) for name in names)
        if issubclass(kind, _CONTAINERS):
            self._watch_size(value, place)
        if issubclass(kind, dict):
            plain: Any = collections.OrderedDict if hasattr(kind, "move_to_end") else dict
            self._watch_items(plain.keys(value), place)
            self._watch_items(plain.values(value), place)
        elif issubclass(kind, _CONTAINERS):
            self._watch_items(value, place)
        elif kind is types.FunctionType:
            self._visit_function(value, place)
        if not _is_compiled(kind):
            self._waiting.append((kind, place))
            # The key of a call covers its arguments, which these getters would keep alive.
            if place.line and kind.__dictoffset__ and not isinstance(value, torch.nn.Module):
                self._watch(partial(type, value), place)
                self._watch(lambda: id(vars(value)), place)
                self._watch_items(vars(value).keys(), place)
        self._visit_attributes(value, place)

    def _visit_function(self, function: types.FunctionType, place: Place) -> None:
        self._waiting.append((getattr(function, "__wrapped__", None), place))
        if (is_followed := self._reads.codes.get(function.__code__)) is None:
            return
        for name in ("__code__", "__defaults__", "__kwdefaults__") if is_followed else ():
            self._watch(partial(getattr, function, name), place)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            if name in self._reads.variables or not is_followed:
                inner = Place(name, self._reads.variables[name]) if is_followed else place
                self._watch(partial(_content, cell), inner)

    def _visit_attributes(self, owner: Any, place: Place) -> None:
        reads, kind = self._reads, type(owner)
        is_class, is_module = issubclass(kind, type), issubclass(kind, types.ModuleType)
        bases = owner.__mro__ if is_class else kind.__mro__
        attributes: Mapping[str, Any] = vars(owner) if kind.__dictoffset__ else {}
        every = reads.any_name and not (is_class and is_trusted(owner.__module__))
        package = owner.__name__ if is_module else ""
        if is_module and every and (package.partition(".")[0] not in _PURE or "random" in package):
            raise UnfitError(f"computes names, and uses the module {place.path}", place.line)
        if not is_module and kind.__dictoffset__ and kind is not collections.OrderedDict:
            self._watch_size(attributes, place)  # A new attribute may hide that of a class.
        has_fields = issubclass(kind, Struct) or "_FIELDS" in reads.trusted_names
        every = (every and not is_module) or (has_fields and _is_record(owner))
        every |= issubclass(kind, torch.nn.ParameterDict | torch.nn.ParameterList)
        trusted = reads.trusted_names if any(is_trusted(x.__module__) for x in bases) else ()
        slots = () if is_class else _slots(kind)
        for name in reads.names if is_module else [*attributes, *slots]:
            users, value = reads.names.get(name, {}), attributes.get(name)
            meant = None, kind, owner, callable if callable(value) or name in slots else None
            lines = [at for x, at in users.items() if is_class or any(x is y for y in meant)]
            has_run = is_class and any(x in reads.codes for x in _codes(value))
            is_meant = every and not name.startswith(("__", "_abc_"))
            inner = Place(f"{place.path}.{name}", lines[0] if lines else place.line)
            if name == "param_groups" and is_stock_optimizer(owner):
                self._visit_optimizer(owner, inner)
                if not _reads_rates(reads):
                    continue
            if name in slots and (lines or is_meant or name in trusted):
                self._watch(partial(getattr, owner, name, MISSING), inner)
            elif lines or is_meant or has_run or name in trusted:
                self._watch(partial(attributes.get, name, MISSING), inner)

    def _visit_optimizer(self, optimizer: torch.optim.Optimizer, place: Place) -> None:
        """Its `step` is really called, so the rates may change. Its weights may not."""
        attributes = vars(optimizer)
        for name in ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"):
            if attributes[name]:
                raise UnfitError("uses an optimiser that has hooks", place.line)
            self._watch_size(attributes[name], place)

        def weights() -> int:
            return hash(tuple(id(x) for each in attributes["param_groups"] for x in each["params"]))

        self._watch(weights, place)
        self._waiting.extend((x, place) for each in optimizer.param_groups for x in each["params"])

    def _check_codes(self) -> None:
        known = {code for value in self.reached.values() for code in _codes(value)}
        followed = [code for code, is_followed in self._reads.codes.items() if is_followed]
        known.update(x for code in followed for x in code.co_consts if type(x) is types.CodeType)
        for code in followed:
            if code.co_freevars and code not in known:
                line = Line(code.co_filename, code.co_firstlineno)
                raise UnfitError(f"runs {code.co_name}, whose variables cannot be watched", line)


_PASS = "Pass the part that is needed, as a tensor"


def fault_of(tensor: Tensor) -> str | None:
    """What keeps a tensor out of a replay."""
    if not tensor.is_cpu:
        return "is not on the CPU"
    is_dense = tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)
    return None if is_dense and not tensor.is_complex() else "is not a dense, real tensor"


def is_plain_tensor(value: object) -> bool:
    """Whether it is a tensor, and of no subclass that gives operations another meaning."""
    kind = type(value)
    return kind is Tensor or (issubclass(kind, torch.nn.Parameter) and is_trusted(kind.__module__))


def is_stock_optimizer(value: object) -> bool:
    is_optimizer = issubclass(type(value), torch.optim.Optimizer)
    return is_optimizer and f"{type(value).__module__}.".startswith("torch.optim.")


def _reads_rates(reads: Reads) -> bool:
    by_user = reads.any_name or "param_groups" in reads.names or "state_dict" in reads.names
    return by_user or "lr" in reads.trusted_names


def _is_record(value: object) -> bool:
    return dataclasses.is_dataclass(type(value))


def _is_global(function: types.BuiltinFunctionType) -> bool:
    """Whether it belongs to a module or a class, and not to an object."""
    return function.__self__ is None or isinstance(function.__self__, types.ModuleType)


@functools.lru_cache(256)
def _is_compiled(cls: type) -> bool:
    """Whether the class is written in C, where its state cannot be seen."""
    own = (types.WrapperDescriptorType, types.MethodDescriptorType)
    methods = vars(cls).values()
    is_new = any(type(x) is types.BuiltinFunctionType and x.__self__ is cls for x in methods)
    return is_new or any(isinstance(x, own) and x.__objclass__ is cls for x in methods)


def _slots(cls: type) -> list[str]:
    found = (x for base in cls.__mro__ if not _is_compiled(base) for x in vars(base).items())
    return [name for name, value in found if type(value) is types.MemberDescriptorType]


def _codes(value: object) -> list[types.CodeType]:
    """The code of a function, or of those that a wrapper holds."""
    if type(value) is types.FunctionType:
        return [value.__code__]
    return [x for name in _WRAPPERS.get(type(value), ()) for x in _codes(getattr(value, name))]


def _content(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return MISSING

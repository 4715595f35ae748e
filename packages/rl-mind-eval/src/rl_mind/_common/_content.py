"""All that a config holds, as JSON data that is equal for equal configs in any process.

Plain data stays legible. Any other object becomes a digest of what a copy of it would be made
from, which is also what a run receives. Keys that begin with `<` are this file's own.
"""

import contextlib
import copyreg
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import hashlib
import inspect
import io
import json
import math
import re
import sys
import types
import weakref
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import gymnasium
    import torch

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"

CLASS, DIGEST = "<class>", "<sha256>"
# The types whose repr says everything.
_LITERALS = (
    *(bool, float, complex, bytes, range, types.EllipsisType),
    *(decimal.Decimal, fractions.Fraction, datetime.date, datetime.timedelta),
)
# What a space derives from its other attributes, by the print options or in hash order.
_DERIVED = {"low_repr", "high_repr", "_char_list", "_char_index"}
_CONSTANTS = re.compile(rb"(?m)(^  \w+ : Final\[.*\n)+")


def content(value: object, where: str) -> Json:
    """Return the content of `value`, or raise a `TypeError` that names the part that has none."""
    return _Reader().read(value, where)


def stored_fields(config: Any) -> dict[str, object]:
    """Return the fields of a dataclass, less those marked `omit_default` that have the default."""
    return {
        field.name: getattr(config, field.name)
        for field in dataclasses.fields(config)
        if not (field.metadata.get("omit_default") and _is_default(config, field))
    }


def default_of(field: dataclasses.Field[object]) -> object:
    factory = field.default_factory
    return field.default if factory is dataclasses.MISSING else factory()


def _is_default(config: object, field: dataclasses.Field[object]) -> bool:
    value, default = getattr(config, field.name), default_of(field)
    with contextlib.suppress(TypeError):  # The default may be a sentinel, which has no content.
        # Not `==`, which gives no single answer for arrays and compares most objects by identity.
        return value is default or content(value, field.name) == content(default, field.name)
    return False


def digests(data: Json, where: str = "") -> list[str]:
    """List the places in some content that are more than plain data."""
    if isinstance(data, list):
        return [path for i, item in enumerate(data) for path in digests(item, f"{where}[{i}]")]
    if not isinstance(data, dict):
        return []
    if DIGEST in data:
        return [where.lstrip(".") or "value"]
    return [path for key, item in data.items() for path in digests(item, f"{where}.{key}")]


def no_content(where: str, what: str) -> TypeError:
    """Return the error for a part of a config that cannot be compared."""
    return TypeError(
        f"{where} is {what}, in which a change would go unnoticed. Use plain values, "
        "dataclasses, classes, top-level functions or functools.partial, and make the rest "
        "inside train."
    )


class _Reader:
    def __init__(self) -> None:
        # Each object is kept beside its content, so that no other can take its id.
        self._seen: dict[int, tuple[object, Json]] = {}
        self._depth = 0

    def read(self, value: Any, where: str) -> Json:
        if isinstance(value, np.number | np.bool_ | np.str_) and value.dtype.kind != "m":
            value = value.item()
        kind = type(value)
        if value is None or kind in (int, str) or (kind is float and math.isfinite(value)):
            return value  # type: ignore[no-any-return]
        if isinstance(value, PurePath):
            return value.as_posix()
        if kind in _LITERALS or is_torch_name(value):
            return {"<repr>": repr(value)}
        if id(value) not in self._seen:
            self._depth += 1
            self._seen[id(value)] = value, {"<cycle>": self._depth}
            self._seen[id(value)] = value, self._compound(value, where)
            self._depth -= 1
        return self._seen[id(value)][1]

    def _compound(self, value: Any, where: str) -> Json:
        kind = type(value)
        if kind in (list, tuple):
            return [self.read(item, f"{where}[{index}]") for index, item in enumerate(value)]
        if kind in (set, frozenset):
            return {"<set>": sorted((self.read(item, where) for item in value), key=_text)}
        if kind is dict and len(set(map(str, value))) == len(value):  # Not both 1 and "1".
            return self._items(value, where)
        if kind is functools.partial:
            call = {"call": value.func, "args": value.args, "kwargs": value.keywords}
            return {CLASS: "partial"} | self._items(call, where)
        if isinstance(value, enum.Enum):
            return {CLASS: kind.__name__, "name": value.name, "is": self.read(value.value, where)}
        if dataclasses.is_dataclass(kind):
            fields = {field.name for field in dataclasses.fields(kind)}
            data = {CLASS: kind.__name__} | self._items(stored_fields(value), where)
            if rest := {k: v for k, v in _attributes(value).items() if k not in fields}:
                data["<attributes>"] = _digest(self._items(rest, where))
            return data
        if (name := _global_name(value)) is not None:
            return {"<name>": name}
        try:
            parts = _parts(value)
        except Exception as error:  # Objects refuse to be taken apart with all kinds of errors.
            raise no_content(where, f"an unreadable {kind.__name__} ({error})") from error
        return _digest([self.read(kind, where), self._items(parts, where)])

    def _items(self, items: Mapping[Any, object], where: str) -> dict[str, Json]:
        keyed = {}
        for key, item in items.items():
            name = self.read(key, where)
            plain = isinstance(name, str) and not name.startswith("<")
            keyed[str(name) if plain else f"<{_text(name)}>"] = item
        # Sorted, so that a cycle is entered at the same place whatever the order of the keys.
        return {key: self.read(keyed[key], f"{where}.{key}") for key in sorted(keyed)}


def _global_name(value: object) -> str | None:
    """Return the name of a module, or of a class or function that is made only once."""
    if inspect.ismodule(value):
        return value.__name__
    if inspect.isclass(value) and "<" not in value.__qualname__:
        # One that `type(...)` or `namedtuple(...)` makes in a function is not in its module.
        found = hasattr(sys.modules.get(value.__module__), value.__qualname__.partition(".")[0])
        return f"{value.__module__}.{value.__qualname__}" if found else None
    if inspect.isfunction(value) and "<" not in value.__code__.co_qualname:
        return f"{value.__module__}.{value.__qualname__}"
    if inspect.isbuiltin(value) and (value.__self__ is None or inspect.ismodule(value.__self__)):
        return f"{value.__module__}.{value.__name__}"
    return None


def _parts(value: Any) -> Mapping[Any, object]:
    """Return what an object is made of, besides its class."""
    if type(value) is dict:
        return value
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, np.longdouble | np.clongdouble):  # Their bytes include padding.
        return {"digits": str(value)}
    if _is(value, "torch", "Tensor"):
        return _tensor(value)
    if _is(value, "torch.jit", "ScriptModule", "ScriptFunction"):
        return _scripted(value)
    if _is(value, "torch.nn", "Module"):
        return _module(value)
    if _is(value, "torch", "Generator"):
        return {"state": value.get_state()}
    if _is(value, "torch.utils.hooks", "RemovableHandle"):  # Only a serial number.
        return {}
    if _is(value, "gymnasium", "Space"):
        return _space(value)
    if inspect.isclass(value) or inspect.isfunction(value) or inspect.iscode(value):
        return _local_definition(value)
    if isinstance(value, weakref.ref):
        return {"target": value()}
    if isinstance(value, set | frozenset):
        return {"items": set(value), "attributes": _attributes(value)}
    if isinstance(value, Mapping) and not isinstance(value, dict):
        public = {k: v for k, v in _attributes(value).items() if not k.startswith("_")}
        return {"items": dict(value), "attributes": public}
    return _reduced(value)


def _reduced(value: object) -> Mapping[str, object]:
    """Take an object apart as `pickle` and `copy` do."""
    if type(value) is object:
        raise TypeError("it holds nothing")
    reduce = copyreg.dispatch_table.get(type(value))
    recipe: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(recipe, str):
        return {"module": getattr(value, "__module__", None), "name": recipe}
    call, args, state, items, pairs = (*recipe, None, None, None)[:5]
    return {
        "call": call,
        "args": args,
        "state": (_uncached(value, state) or None) if isinstance(state, dict) else state,
        "items": list(items or ()),
        "pairs": (list if isinstance(value, OrderedDict) else dict)(pairs or ()),
    }


def _array(array: "np.ndarray[Any, Any]") -> Mapping[str, object]:
    raw = type(array) is np.ndarray and array.dtype.kind in "biufc" and array.dtype.char not in "gG"
    values = hashlib.sha256(array.tobytes()).hexdigest() if raw else array.tolist()
    return {"dtype": str(array.dtype), "shape": array.shape, "values": values}


def _tensor(tensor: "torch.Tensor") -> Mapping[str, object]:
    import torch

    parts = {"dtype": tensor.dtype, "requires_grad": tensor.requires_grad}
    if torch.nn.parameter.is_lazy(tensor):
        return parts
    if tensor.is_meta:
        return parts | {"shape": tuple(tensor.shape)}
    dense = (tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()).cpu()
    flat = dense.reshape(-1).clone(memory_format=torch.contiguous_format)
    values = hashlib.sha256(flat.view(torch.uint8).numpy().data).hexdigest()
    return parts | {"shape": tuple(tensor.shape), "values": values}


def _module(module: "torch.nn.Module") -> Mapping[str, object]:
    # Not its `__getstate__`, which raises once it is parametrized. Compiling changes no content.
    module = getattr(module, "_orig_mod", module)
    parts: dict[str, object] = {}
    for name, item in (_attributes(module) | {"_compiled_call_impl": None}).items():
        if not (name.startswith("_") and "_hooks" in name and isinstance(item, dict)):
            parts[name] = item
        elif item:  # The keys of hooks are serial numbers.
            parts[name] = list(item.values())
    # The order of the layers matters, and so does which of them share a parameter.
    return parts | {"<order>": [*module._modules, *dict(module.named_parameters())]}


def _scripted(script: "torch.jit.ScriptModule") -> Mapping[str, object]:
    """Read the saved form, without the serial numbers that torch gives to classes."""
    import torch

    torch.jit.save(script, saved := io.BytesIO())
    parts: dict[str, object] = {}
    classes: set[bytes] = set()
    with zipfile.ZipFile(saved) as archive:
        for name in archive.namelist():
            data = re.sub(rb"\.___torch_mangle_\d+", b"", archive.read(name))
            if name.endswith(".py"):
                # torch lists a class's constants in hash order.
                data = _CONSTANTS.sub(lambda x: b"".join(sorted(x[0].splitlines(True))), data)
                classes.update(map(bytes.strip, re.split(rb"(?m)^(?=class |def )", data)))
            elif not name.endswith(("debug_pkl", "serialization_id")):
                parts[name] = hashlib.sha256(data).hexdigest()
    return parts | {"classes": classes}


def _space(space: "gymnasium.Space[Any]") -> Mapping[str, object]:
    parts = {name: item for name, item in _attributes(space).items() if name not in _DERIVED}
    # Sampling an unseeded space gives it 128 random bits. Only a seed that was chosen counts.
    generator: Any = parts.pop("_np_random", None)
    seed = getattr(generator and generator.bit_generator.seed_seq, "entropy", None)
    parts["<seed>"] = None if isinstance(seed, int) and seed >= 2**64 else seed
    return parts | {"<order>": list(space) if isinstance(space, Mapping) else None}


def _local_definition(value: type | types.FunctionType | types.CodeType) -> Mapping[str, object]:
    """Take apart what a function defines, which can differ at each call under one name."""
    if isinstance(value, types.CodeType):
        return {"code": value.co_code, "constants": value.co_consts, "names": value.co_names}
    if isinstance(value, types.FunctionType):
        return {
            "code": value.__code__,
            "defaults": (value.__defaults__, value.__kwdefaults__),
            "closure": [cell.cell_contents for cell in value.__closure__ or ()],
        }
    members = {
        name: item
        for name, item in vars(value).items()
        if inspect.isfunction(item) or not (name.startswith("_") or hasattr(item, "__get__"))
    }
    return {"name": value.__name__, "bases": value.__bases__, "members": members}


def _attributes(value: object) -> dict[str, object]:
    return _uncached(value, getattr(value, "__dict__", {}))


def _uncached(owner: object, state: Mapping[str, object]) -> dict[str, object]:
    """Leave out cached properties: reading one changes nothing."""
    return {
        name: item
        for name, item in state.items()
        if not isinstance(getattr(type(owner), str(name), None), functools.cached_property)
    }


def is_torch_name(value: object) -> bool:
    """Tell whether `value` is a torch dtype or device, whose text says everything."""
    return _is(value, "torch", "dtype", "device")


def _is(value: object, module: str, *classes: str) -> bool:
    """`isinstance` without an import: a module that is not loaded has no instances."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def _text(data: Json) -> str:
    return json.dumps(data, sort_keys=True)


def _digest(data: Json) -> Json:
    return {DIGEST: hashlib.sha256(_text(data).encode()).hexdigest()}

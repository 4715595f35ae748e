"""Plain data to JSON and arrays, and back, with every type and bit kept."""

import hashlib
import json
import math
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

# Tensors of a type that NumPy lacks (bfloat16, float8) are stored as integers of the same width.
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def encode(value: Any, where: str, store: Callable[[NDArray[Any]], str]) -> Any:
    """Return `value` as JSON data; `store` keeps each array and returns its name.

    Types are matched exactly: a named tuple or an enum would come back as something else.
    """
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if kind in (list, tuple, torch.Size):
        items = [encode(item, f"{where}[{i}]", store) for i, item in enumerate(value)]
        return items if kind is list else {"tuple": items}
    if kind in (dict, OrderedDict, Counter):
        pairs = [
            [encode(key, f"a key of {where}", store), encode(item, f"{where}[{key!r}]", store)]
            for key, item in value.items()
        ]
        return {"counter" if kind is Counter else "dict": pairs}
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        return {"tensor": [store(_to_numpy(value)), str(value.dtype).removeprefix("torch.")]}
    if kind is np.ndarray and not value.dtype.hasobject:
        return {"array": store(value)}
    if isinstance(value, np.generic) and value.dtype.kind in "biufcU":
        return {"scalar": [np.array(value).tobytes().hex(), np.array(value).dtype.str]}
    detail = getattr(value, "layout", None) or getattr(value, "dtype", None)
    raise TypeError(
        f"Cannot save {where}: it is a {kind.__name__}{f' ({detail})' if detail else ''}. "
        "A checkpoint holds dicts, lists, tuples, numbers, strings, None, dense tensors and "
        "numeric arrays. Convert it to those or, if it has a state_dict, give it its own name."
    )


def decode(data: Any, fetch: Callable[[str], NDArray[Any]]) -> Any:
    """Invert `encode`; `fetch` returns the array stored under a name."""
    match data:
        case list():
            return [decode(item, fetch) for item in data]
        case {"tuple": items}:
            return tuple(decode(items, fetch))
        case {"dict": pairs}:
            return dict(decode(pairs, fetch))
        case {"counter": pairs}:
            return Counter(dict(decode(pairs, fetch)))
        case {"float": text}:
            return float(text)
        case {"tensor": [name, dtype]}:
            return torch.from_numpy(fetch(name)).view(getattr(torch, dtype))
        case {"array": name}:
            return fetch(name)
        case {"scalar": [digits, dtype]}:
            return np.frombuffer(bytes.fromhex(digits), dtype)[0]
        case dict():
            raise ValueError(f"unknown entry {sorted(data)}")
    return data


def same(a: Any, b: Any) -> bool:
    """Tell whether two pieces of plain data are equal, bit for bit."""
    return bool(encode(a, "state", fingerprint) == encode(b, "state", fingerprint))


def digest(data: Any) -> str:
    """Return a short text that differs for any other plain data."""
    return hashlib.sha256(json.dumps(encode(data, "state", fingerprint)).encode()).hexdigest()


def fingerprint(array: NDArray[Any]) -> str:
    return f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()}"


def _to_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    try:
        return tensor.numpy(force=True)
    except TypeError:
        return tensor.detach().view(_INTEGERS[tensor.element_size()]).numpy(force=True)

"""The few operations that differ between Python floats and NumPy arrays.

Each equation of motion is written once against `Maths`. With `FLOATS` it moves one environment,
which is fastest for a few; with `ARRAYS` it moves all at once. Both give the same bits as
Gymnasium's NumPy scalars, provided the operations keep Gymnasium's order.
"""

import math
from collections.abc import Callable
from ctypes import c_float
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

# A float (or bool) for one environment, or a `[B]` array of them.
Value = Any


@dataclass(frozen=True)
class Maths:
    """Operations on `Value`s."""

    sin: Callable[[Value], Value]
    cos: Callable[[Value], Value]
    # C's `pow`, which `**` calls on a scalar. `pow(x, 2)` is not always `x * x`.
    pow: Callable[[Value, float], Value]
    clip: Callable[[Value, float, float], Value]
    where: Callable[[Value, Value, Value], Value]
    any: Callable[[Value], object]
    # `narrow(x, condition, to=float32)` rounds where the condition holds, and gives a double.
    narrow: Callable[..., Value]
    # `** 2` of NumPy scalars in their own precision, which no array function is sure to match.
    square: Callable[[Value], Value]
    # Stops a NumPy float32 from passing its precision on.
    double: Callable[[Value], Value]
    # A number in the form that arithmetic with float64 `Value`s takes fastest.
    constant: Callable[[float], Value]
    # `lookup(values)` gives a function from an action to its entry.
    lookup: Callable[[list[float]], Callable[[Value], Value]]

    def __reduce__(self) -> str:
        """Pickles and deep copies refer to the constant by its name."""
        return "ARRAYS" if self is ARRAYS else "FLOATS"


def _narrow_float(x: float, condition: bool, to: type[Any] = np.float32) -> float:
    if not condition:
        return x
    return c_float(x).value if to is np.float32 else float(to(x))  # ctypes is the quicker.


def _narrow_arrays(x: Value, condition: Value, to: type[Any] = np.float32) -> Value:
    return np.where(condition, np.asarray(x, to), np.asarray(x, np.float64))


FLOATS = Maths(
    sin=math.sin,
    cos=math.cos,
    pow=math.pow,
    clip=lambda x, low, high: low if x < low else high if x > high else x,
    where=lambda condition, x, y: x if condition else y,
    any=bool,
    narrow=_narrow_float,
    square=lambda x: x**2,
    double=float,
    constant=lambda x: x,
    lookup=lambda values: values.__getitem__,
)

ARRAYS = Maths(
    sin=np.sin,
    cos=np.cos,
    pow=np.float_power,  # `np.power` takes shortcuts, and SIMD on some processors.
    clip=lambda x, low, high: np.minimum(np.maximum(x, low), high),
    where=np.where,
    any=np.count_nonzero,
    narrow=_narrow_arrays,
    square=lambda array: np.fromiter([x**2 for x in array], array.dtype),
    double=lambda array: array.astype(np.float64),
    constant=np.array,
    lookup=lambda values: np.array(values).take,
)


@cache
def scalar_precision(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype of a NumPy scalar times a Python float: its own in NumPy 2, float64 before."""
    return np.asarray(dtype.type(1) * 1.0).dtype


@cache
def agrees_with_scalars(maths: Maths) -> bool:
    """Whether this machine's functions give the bits that Gymnasium's scalar calls give."""
    values = np.random.default_rng(0).uniform(-1, 1, 512) * np.geomspace(1e-2, 1e2, 512)

    def results(x: Value) -> Value:
        return maths.sin(x), maths.cos(x), maths.cos(x), maths.pow(x, 2)

    got = np.transpose(results(values)) if maths is ARRAYS else [*map(results, values.tolist())]
    return np.array_equal(got, [(np.sin(x), np.cos(x), math.cos(x), x**2) for x in values])

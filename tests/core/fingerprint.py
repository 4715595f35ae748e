"""An exact, comparable picture of objects, made without the checkpoint code."""

import dataclasses
import hashlib
import random

import numpy as np
import torch


def fingerprint(value, generators=False):
    """Return nested lists and dicts of strings that are equal only for equal types and bits."""
    if generators:
        states = [torch.get_rng_state(), np.random.get_state(), random.getstate()]  # noqa: NPY002
        return fingerprint([value, repr(states.pop()), states])
    if hasattr(value, "state_dict"):
        return fingerprint(value.state_dict())
    if isinstance(value, torch.Generator):
        return fingerprint(value.get_state())
    if isinstance(value, np.random.Generator):
        return fingerprint(value.bit_generator.state)
    if isinstance(value, random.Random):
        return repr(value.getstate())
    if dataclasses.is_dataclass(value):
        return fingerprint({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
    if isinstance(value, dict):
        return {repr(key): fingerprint(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(fingerprint, value)]
    if isinstance(value, torch.Tensor):
        wide = value.float() if value.dtype == torch.bfloat16 else value
        return f"{value.dtype} {fingerprint(wide.numpy(force=True))}"
    if isinstance(value, np.ndarray | np.generic):
        digest = hashlib.sha256(value.tobytes()).hexdigest()[:16]
        return f"{type(value).__name__} {value.dtype} {value.shape} {digest}"
    return repr(value)

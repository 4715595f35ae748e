"""Keeping autocast's half precision out of what is recorded."""

import torch
from torch import Tensor


def recorded_dtype(tensor: Tensor) -> torch.dtype:
    """The tensor's dtype; but float32 if it is the half precision of an active `torch.autocast`."""
    if tensor.dtype in (torch.float16, torch.bfloat16):
        kind = tensor.device.type
        is_active = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        if is_active and tensor.dtype == torch.get_autocast_dtype(kind):
            return torch.float32
    return tensor.dtype

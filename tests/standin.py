"""A strict stand-in for a GPU, so that the device paths are tested on any machine.

Every tensor stays on the CPU, but one whose storage is marked claims to be on the device. As on a
real one, it cannot meet a CPU tensor or become an array, and it may lack float64.
"""

import torch
from torch._C._functorch import get_unwrapped, is_functorch_wrapped_tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

ANY_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "view_as"}
ANY_DEVICES |= {"expand_as", "reshape_as", "__deepcopy__"}
# By address, which the weak reference keeps from being used again. An attribute on the storage
# would be lost to the garbage collector under torch 2.6.
MOVED = {}


def storage_of(tensor):
    while is_functorch_wrapped_tensor(tensor):
        tensor = get_unwrapped(tensor)
    return tensor.untyped_storage()


def is_moved(tensor):
    return storage_of(tensor)._cdata in MOVED


def tensors_in(value):
    return [x for x in tree_leaves(value) if isinstance(x, torch.Tensor)]


class StandIn(TorchFunctionMode):
    """`StandIn("mps")` lacks float64, as Apple's GPUs do. `StandIn("xpu")` has it."""

    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind)
        MOVED.clear()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__" and is_moved(args[0]):
            claims = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
            if func.__self__.__name__ in claims:
                return claims[func.__self__.__name__]
        if name in ("to", "cpu"):
            return self.transfer(name, args[0], args[1:], kwargs)
        if name in ("numpy", "__array__") and is_moved(args[0]):
            if not kwargs.get("force"):
                raise TypeError(f"can't convert a {self.device} tensor to NumPy")
            return args[0].detach().clone().numpy()
        if name in ("_parse_to", "device"):
            return func(*args, **kwargs)
        given = tensors_in(args[0] if name == "__deepcopy__" else (args, kwargs))
        if kwargs.get("device") is not None:
            on_device, kwargs["device"] = torch.device(kwargs["device"]).type != "cpu", "cpu"
            result = func(*args, **kwargs)
            if any(result is x for x in given) and is_moved(result) != on_device:
                result = result.clone()
        else:
            self.check(name, args, given)
            first = given[:1] if name in ANY_DEVICES else given
            on_device, result = any(map(is_moved, first)), func(*args, **kwargs)
        for tensor in tensors_in(result) if on_device else ():
            if not any(tensor is x for x in given):
                self.mark(tensor)
        return result

    def transfer(self, name, tensor, args, kwargs):
        copy = kwargs.pop("copy", False)
        if name == "cpu":
            on_device, dtype = False, None
        elif args and isinstance(args[0], torch.Tensor):
            on_device, dtype = is_moved(args[0]), args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            on_device = is_moved(tensor) if device is None else device.type != "cpu"
        result = tensor.to(dtype or tensor.dtype, copy=copy or on_device != is_moved(tensor))
        if on_device or (is_moved(tensor) and dtype == torch.float64 and self.device.type == "mps"):
            self.mark(result)
        return result

    def mark(self, tensor):
        if tensor.dtype == torch.float64 and self.device.type == "mps":
            raise TypeError("the stand-in device has no float64")
        storage = storage_of(tensor)
        MOVED[storage._cdata] = StorageWeakRef(storage)

    def check(self, name, args, given):
        if name in ANY_DEVICES:
            return
        if name in ("__getitem__", "__setitem__"):
            index = tensors_in(args[1])  # It may be on the CPU. Without one, a write is a copy.
            written = tensors_in(args[2:]) if index else []
            given = [args[0], *filter(is_moved, index), *written]
        places = {is_moved(x) for x in given if x.ndim or is_moved(x)}
        if len(places) > 1:
            raise RuntimeError(f"{name} expected all tensors to be on the same device")

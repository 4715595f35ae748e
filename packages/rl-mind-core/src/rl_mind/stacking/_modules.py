"""Joining the members' modules into one, and taking a member out again."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rl_mind.nn import RewardNormalizer, RunningNormalizer
from rl_mind.stacking._layers import StackedEnsemble, StackedLayer, StackedSequential, stacked_class
from rl_mind.stacking._mapped import MappedMethod
from rl_mind.stacking._weights import guard

ModuleT = TypeVar("ModuleT", bound=nn.Module)
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
_HOLDERS = (nn.ParameterList, nn.ParameterDict)


def stacked(members: Sequence[ModuleT]) -> ModuleT:
    """Turn the first of `members` into the stack of all. Its class and its methods stay."""
    _check_alike(members)
    _stack(members, done=set())
    guard(members[0].parameters(), len(members))
    return members[0]


def member_of(module: ModuleT, index: int, size: int) -> ModuleT:
    """A copy of one member of a stacked module, as an ordinary module."""
    memo: dict[int, Any] = {}
    for form, name, tensor in _stacked_tensors(module, size):
        memo[id(tensor)] = _like(tensor, form.unpacked(name, tensor.chunk(size)[index]))
    member = copy.deepcopy(module, memo)
    for part in member.modules():
        if isinstance(part, StackedLayer):
            del part.stack_size
            part.__class__ = part.plain  # type: ignore[assignment]
        for name in [name for name, x in vars(part).items() if isinstance(x, MappedMethod)]:
            delattr(part, name)
    return member


def member_tensors(module: nn.Module, size: int) -> list[Tensor]:
    """Views `[S, -1]` of all that differs between the members of a stacked module."""
    return [tensor.detach().view(size, -1) for _, _, tensor in _stacked_tensors(module, size)]


def stack_size(module: object) -> int:
    """How many members `module`, or a part of it, holds. It is 1 for any other object."""
    return max(1, *map(_size_of, module.modules())) if isinstance(module, nn.Module) else 1


def _stack(members: Sequence[nn.Module], done: set[nn.Module]) -> None:
    first, size = members[0], len(members)
    if first in done or _size_of(first):  # It is used twice, or belongs to another network too.
        return
    done.add(first)
    form = stacked_class(first)
    if form is StackedSequential or (form is None and not _needs_vmap(members)):
        for children in zip(*(member.children() for member in members), strict=True):
            _stack(children, done)
    else:
        for parts in zip(*(member.modules() for member in members), strict=True):
            if _size_of(parts[0]):
                raise _refusal(first, "it shares a layer with a module outside it", "Unshare it")
            for name, tensor in _own_tensors(parts[0]).items():
                packed = [(form or StackedLayer).packed(name, getattr(x, name)) for x in parts]
                setattr(parts[0], name, _like(tensor, torch.cat(packed)))
            if form is None:
                methods = _methods(parts[0])
                vars(parts[0]).update({x: MappedMethod(parts[0], x, size) for x in methods})
    if form is not None:
        first.__class__ = form
        vars(first)["stack_size"] = size


def _needs_vmap(members: Sequence[nn.Module]) -> bool:
    """Whether a module computes with tensors of its own, rather than only calling its layers."""
    first = members[0]
    is_torchs = type(first).__module__.startswith("torch.") and not isinstance(first, _CONTAINERS)
    if is_torchs and first.state_dict():
        return True
    return any(isinstance(child, _HOLDERS) for child in first.children()) or any(
        # A buffer that is not saved, and alike in all members, is a constant.
        name not in first._non_persistent_buffers_set
        or not all(torch.equal(tensor, getattr(member, name)) for member in members)
        for name, tensor in _own_tensors(first).items()
    )


def _methods(module: nn.Module) -> set[str]:
    """`forward`, and the methods that the user's classes add, where `vmap` must run them."""
    if not (module.state_dict() or any(True for _ in module.buffers())):
        return set()  # It is the same for all members.
    own = [cls for cls in type(module).__mro__ if not cls.__module__.startswith("torch.")]
    names = {name for cls in own for name, x in vars(cls).items() if inspect.isfunction(x)}
    if type(module) in (RunningNormalizer, RewardNormalizer):
        names.remove("update")  # It branches on the data, and keeps members apart by itself.
    return {"forward"} | {name for name in names if not hasattr(nn.Module, name)}


def _stacked_tensors(
    module: nn.Module, size: int
) -> Iterator[tuple[type[StackedLayer], str, Tensor]]:
    ensembles = [part for part in module.modules() if isinstance(part, StackedEnsemble)]
    in_ensemble = {layer for ensemble in ensembles for layer in ensemble.modules()}
    for part in module.modules():
        if part in in_ensemble or _size_of(part) == size:
            form = type(part) if isinstance(part, StackedLayer) else StackedLayer
            for name, tensor in _own_tensors(part).items():
                yield StackedEnsemble if part in in_ensemble else form, name, tensor
        elif _size_of(part) or any(True for _ in part.parameters(recurse=False)):
            raise ValueError(
                f"{type(part).__name__} does not hold a stack of {size}. Build the module with "
                "this stack's module(...)."
            )


def _size_of(module: nn.Module) -> int:
    """How many members it has been stacked for, or 0."""
    forward = vars(module).get("forward")
    if isinstance(forward, MappedMethod):
        return forward.size
    return module.stack_size if isinstance(module, StackedLayer) else 0


def _own_tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters(recurse=False)) | dict(module.named_buffers(recurse=False))


def _like(model: Tensor, values: Tensor) -> Tensor:
    """A copy of `values`, as a parameter if `model` is one."""
    values = values.detach().clone(memory_format=torch.contiguous_format)
    return nn.Parameter(values, model.requires_grad) if isinstance(model, nn.Parameter) else values


def _check_alike(members: Sequence[nn.Module]) -> None:
    """Refuse, before anything changes, what a stack would get wrong."""
    for part in members[0].modules():
        if fault := _fault_of(part):
            raise _refusal(part, *fault)
    layouts = [
        [type(part).__qualname__ for part in member.modules()]
        + [(name, getattr(x, "shape", None)) for name, x in member.state_dict().items()]
        for member in members
    ]
    if any(layout != layouts[0] for layout in layouts):
        raise _refusal(members[0], "its layers differ between seeds", "Build them alike")
    owners: dict[Tensor, nn.Module] = {}
    for parts in zip(*(member.modules() for member in members), strict=True):
        first = parts[0]
        if first is parts[1] and _size_of(first) not in (0, len(members)):
            raise _refusal(first, "it holds a stack of another size", "Build it in this stack")
        for name, tensor in _own_tensors(first).items():
            if isinstance(tensor, nn.Parameter) and tensor is getattr(parts[1], name):
                if not any(first in set(x.modules()) for x in members[0].modules() if _size_of(x)):
                    remedy = "Build it inside the function, or stack it first"
                    raise _refusal(first, "all members would train this one copy", remedy)
            elif owners.setdefault(tensor, first) is not first and tensor.requires_grad:
                raise _refusal(first, f"another layer has its {name} too", "Share the whole layer")
        for name, value in vars(first).items():
            if isinstance(value, Tensor | np.ndarray | int | float) and not all(
                torch.equal(*(torch.as_tensor(x).nan_to_num() for x in (value, vars(part)[name])))
                for part in parts
            ):
                raise _refusal(first, f"its {name} differs between seeds", "Use register_buffer")


def _fault_of(part: nn.Module) -> tuple[str, str] | None:
    if isinstance(part, nn.RNNBase | nn.LSTMCell):
        return "torch.vmap cannot run it", "Use nn.GRUCell"
    if isinstance(part, torch.jit.ScriptModule) or hasattr(part, "_orig_mod"):
        return "it is compiled", "Stack the plain module"
    if any(map(nn.parameter.is_lazy, _own_tensors(part).values())):
        return "its weights have no shape yet", "Call it once inside the function that builds it"
    if part._forward_hooks or part._forward_pre_hooks:
        return "it has hooks", "Remove them, or use torch.nn.utils.parametrizations"
    if isinstance(part, nn.MultiheadAttention) and not part.batch_first:
        return "its rows do not come first", "Give it batch_first=True"
    return None


def _refusal(module: nn.Module, cause: str, remedy: str) -> TypeError:
    return TypeError(
        f"cannot stack {type(module).__name__}: {cause}. {remedy}, or train the seeds one by one."
    )

"""Telling the batches of a stack of seeds from others, so that no plain block mixes their rows.

The mark is kept on the tensors, so it survives `replace`, `flatten` and a struct of the user's own.
"""

from torch import Tensor

from rl_mind.core._tree import TreeT, named_tensors


class LeakError(AssertionError):
    """What one member of a stack learns depends on the others."""


class MixingError(LeakError, ValueError):
    """A block for one seed was given a stack."""


def mark_members(tree: TreeT, size: int) -> TreeT:
    """Note that `size` members take turns in the rows of `tree`, and return it."""
    if size > 1:
        for _, tensor in named_tensors(tree):
            vars(tensor)["stack_size"] = size
    return tree


def members_in(tree: object) -> int:
    """How many members take turns in the rows of `tree`. It is 1 for unmarked data."""
    return max((_mark_of(tensor) for _, tensor in named_tensors(tree)), default=1)


def refuse_members(tree: object, block: str, remedy: str) -> None:
    """Raise if `tree` holds the rows of several members, which `block` would mix."""
    if (size := members_in(tree)) > 1:
        raise MixingError(f"{block} would mix the rows of the {size} seeds of this stack. {remedy}")


def _mark_of(tensor: Tensor) -> int:
    # A reshaped view still has every member's rows. A smaller one may have those of one alone.
    base = tensor._base
    whole = base if base is not None and base.numel() == tensor.numel() else tensor
    size: int = getattr(tensor, "stack_size", None) or getattr(whole, "stack_size", 1)
    return size

"""Walks over trees. A tree is a tensor, or a struct whose fields are trees or constants.

The library calls these functions rather than a struct's methods, because they also take a bare
tensor, and because a field may be named like a method (`obs.map`).
"""

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import torch
from torch import Tensor

from rl_mind.core._fields import (
    Struct,
    build,
    check_constant,
    check_same_constant,
    field_names,
    shared_class,
)

TreeT = TypeVar("TreeT")


def map_tensors(fn: Callable[[Tensor], Tensor], tree: TreeT, path: str = "the data") -> TreeT:
    """Apply `fn` to every tensor of `tree`, keeping its structure. Errors call it `path`."""
    if isinstance(tree, Tensor):
        return cast(TreeT, fn(tree))
    if not isinstance(tree, Struct):
        check_constant(tree, path)
        return tree
    cls, fields = type(tree), {}
    for name in field_names(cls):
        if isinstance(field := getattr(tree, name), Tensor):
            fields[name] = fn(field)
        else:
            fields[name] = map_tensors(fn, field, f"{cls.__name__}.{name}")
    return build(cls, fields) if fields else tree


def copy_tree(tree: TreeT) -> TreeT:
    """A copy of `tree` that shares no memory with it."""
    return map_tensors(Tensor.clone, tree)


def named_tensors(tree: object, path: str = "") -> list[tuple[str, Tensor]]:
    """Every tensor of `tree`, with its dotted path."""
    if isinstance(tree, Tensor):
        return [(path, tree)]
    if not isinstance(tree, Struct):
        check_constant(tree, path or "the data")
        return []
    pairs = []
    for name in field_names(type(tree)):
        pairs += named_tensors(getattr(tree, name), f"{path}.{name}" if path else name)
    return pairs


def take_rows(tree: TreeT, index: Tensor) -> TreeT:
    """Copies of the rows at `index` `[N]`."""

    def take(rows: Tensor) -> Tensor:
        if rows.ndim == 1 and rows.dtype in (torch.uint16, torch.uint32, torch.uint64):
            return take(rows[:, None])[:, 0]  # torch selects these only from a matrix.
        return rows.index_select(0, index.to(rows.device))

    return map_tensors(take, tree)


def count_rows(tree: object) -> int:
    """The leading dimension that all the tensors of `tree` share."""
    tensors = named_tensors(tree)
    if not tensors:
        raise TypeError(f"{type(tree).__name__} holds no tensor, so it has no length")
    first_name, first = tensors[0][0], tensors[0][1].shape
    for name, tensor in tensors:
        if not (shape := tensor.shape):
            raise TypeError(
                f"{name or 'the data'} has no batch dimension. Take one row as a batch with "
                "data[i : i + 1], or add the dimension with data[None]."
            )
        if shape[0] != first[0]:
            raise ValueError(
                f"all fields must have the same number of rows, but {first_name} has "
                f"{first[0]} and {name} has {shape[0]}"
            )
    return first[0]


def join_trees(
    fn: Callable[[list[Tensor]], Tensor], trees: Sequence[TreeT], path: str = "the data"
) -> TreeT:
    """Merge `trees` tensor by tensor, with `torch.cat` or `torch.stack` as `fn`."""
    if not trees:
        raise ValueError(f"cannot {fn.__name__} an empty list of {path}: give at least one item")
    tensors: list[Tensor] = [tree for tree in trees if isinstance(tree, Tensor)]
    if len(tensors) == len(trees):
        try:
            return cast(TreeT, fn(tensors))
        except RuntimeError as error:
            shapes = list(dict.fromkeys(tuple(tensor.shape) for tensor in tensors))
            raise ValueError(f"cannot {fn.__name__} {path} of shapes {shapes}: {error}") from None
    structs = [tree for tree in trees if isinstance(tree, Struct)]
    if len(structs) == len(trees):
        cls = shared_class(structs, path)
        fields = {
            name: join_trees(fn, [getattr(tree, name) for tree in trees], f"{path}.{name}")
            for name in field_names(cls)
        }
        return cast(TreeT, build(cls, fields))
    check_same_constant(trees, path)
    return trees[0]

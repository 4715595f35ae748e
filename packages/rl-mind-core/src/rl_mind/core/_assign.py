"""All-or-nothing writes into a tree: every field is checked before any is written."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_mind.core._fields import Struct, check_same_constant, field_names, stands_in_for
from rl_mind.core._interruption import complete

Write = tuple[str, Tensor, Tensor]
"""A field's path, the tensor to write into, and the tensor to write."""


def plan_writes(target: object, source: object, path: str) -> list[Write]:
    """Pair the tensors of two trees, with each source detached and fit for its target.

    `source` may have more fields than `target`, as a subclass does: those are left out.
    """
    writes: list[Write] = []
    _pair(target, source, path, writes)
    return writes


def _pair(target: object, source: object, path: str, writes: list[Write]) -> None:
    if isinstance(target, Struct) and isinstance(source, Struct):
        if type(source) is not type(target) and not stands_in_for(type(source), type(target)):
            differing = sorted({*field_names(type(target))} ^ {*field_names(type(source))})
            raise TypeError(
                f"{path} holds {type(target).__name__}, but got {type(source).__name__}: only one "
                f"of them has {differing}. Store one class from the start."
            )
        for name in field_names(type(target)):
            _pair(getattr(target, name), getattr(source, name), f"{path}.{name}", writes)
    elif isinstance(target, Tensor) and isinstance(source, Tensor):
        if source.requires_grad:
            source = source.detach()
        if source.dtype != target.dtype or source.device != target.device:
            source = _convert(source, target, path)
        writes.append((path, target, source))
    else:
        check_same_constant([target, source], path)


def _convert(source: Tensor, target: Tensor, path: str) -> Tensor:
    converted = source.to(target.dtype)
    if source.is_floating_point() and target.is_floating_point():  # It may round, not overflow.
        is_kept = torch.equal(converted.isinf(), source.isinf())
    else:
        is_kept = torch.equal(converted.to(source.dtype), source) and not _wraps(source, converted)
    if not is_kept:
        raise ValueError(
            f"{path} is stored as {target.dtype}, which cannot hold these {source.dtype} values. "
            "Give the field one dtype from the first batch on."
        )
    return converted.to(target.device)


def _wraps(source: Tensor, converted: Tensor) -> bool:
    """A cast between a signed and an unsigned type can be undone, and yet change the sign."""
    signed = [x for x in (source, converted) if x.dtype.is_signed and not x.is_complex()]
    is_crossed = source.dtype.is_signed != converted.dtype.is_signed
    return is_crossed and any((x < 0).any() for x in signed)


def fitted_columns(storage: Struct, batch: Struct, path: str) -> list[tuple[Tensor, Tensor]]:
    """Each tensor of a buffer's `storage` `[capacity, ...]`, with the rows that `batch` has for it.

    It raises if any of them does not fit.
    """
    writes = plan_writes(storage, batch, path)
    for name, into, rows in writes:
        if rows.shape[1:] != into.shape[1:]:
            raise ValueError(
                f"{name} has rows of shape {tuple(rows.shape[1:])}, but the buffer stores "
                f"{tuple(into.shape[1:])}. Reshape the field, or use another buffer."
            )
    # Only a view of the storage is copied first: `batch` may be as large as the whole buffer.
    stored = {_address(into) for _, into, _ in writes}
    return [(into, rows.clone() if _address(rows) in stored else rows) for _, into, rows in writes]


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def assign(target: Struct, index: Any, source: Struct) -> None:
    """Do `target[index] = source` for every tensor, with no broadcasting."""
    writes = plan_writes(target, source, type(target).__name__)
    for path, into, rows in writes:
        expected = into[index].shape
        if rows.shape != expected:
            raise ValueError(
                f"{path} must have shape {tuple(expected)} to fill this index, got "
                f"{tuple(rows.shape)}. Nothing is broadcast: give one row per indexed row."
            )
    # Copies, because a source may be a view of a target.
    sources = [rows.clone() for _, _, rows in writes]
    if writes and isinstance(index, Tensor | np.ndarray | list):
        chosen = torch.as_tensor(index, device="cpu")
        if chosen.ndim == 1 and len(chosen) > 1 and chosen.dtype != torch.bool:
            # Torch lets any write to a repeated row win, so fields could come from different rows.
            positions = chosen.numpy() % len(writes[0][1])
            index, last = np.unique(positions[::-1], return_index=True)
            sources = [rows[len(positions) - 1 - last] for rows in sources]

    def commit() -> None:
        for (_, into, _), rows in zip(writes, sources, strict=True):
            into.detach()[index] = rows

    complete(commit)

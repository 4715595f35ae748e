"""Running any other module for all members at once, through `torch.vmap`."""

import contextvars
import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.utils._pytree import tree_leaves, tree_map

from rl_mind.stacking._rows import rows_each

# Within a mapped call the weights are one member's, and so its inner calls are ordinary ones.
_inside = contextvars.ContextVar("inside a mapped call", default=False)
_TAKE_VECTORS = (nn.Linear, nn.Bilinear, nn.LayerNorm, nn.RMSNorm, nn.Embedding, nn.RNNCellBase)


class MappedMethod:
    """Stands in for a method of a module whose tensors are `[S, ...]`."""

    def __init__(self, module: nn.Module, name: str, size: int) -> None:
        self.module, self.name, self.size = module, name, size
        # Convolutions, batch norm and attention take their rows first.
        self._rows_come_first = any(
            type(part).__module__.startswith("torch.nn.modules.")
            and not isinstance(part, (*_TAKE_VECTORS, nn.ParameterList, nn.ParameterDict))
            and bool(part._parameters or part._buffers)
            for part in module.modules()
        )

    def __call__(self, *args: object, **kwargs: object) -> Any:
        given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if _inside.get() or not given:
            return getattr(type(self.module), self.name)(self.module, *args, **kwargs)
        token = _inside.set(True)
        try:
            return self._for_all_members(given[0], (args, kwargs))
        except RuntimeError as error:
            error.add_note(
                f"A stack runs {self!r} through torch.vmap, which allows no .item(), no `if` on a "
                "tensor and no output whose shape depends on the data. Move that step out of the "
                "module, or train the seeds one by one."
            )
            raise
        finally:
            _inside.reset(token)

    def __repr__(self) -> str:
        return f"{type(self.module).__name__}.{self.name}"

    def _for_all_members(self, first: Tensor, arguments: Any) -> Any:
        # The rows are the last batch dimension, as they are in `[T, B, width]`.
        dim = 0 if self._rows_come_first else max(first.ndim - 1 - first.is_floating_point(), 0)
        total = first.shape[dim] if first.ndim else 1
        count = rows_each(total, self.size, f"the input of {self!r}")

        def has_rows(leaf: object) -> bool:
            return isinstance(leaf, Tensor) and leaf.shape[dim : dim + 1] == (total,)

        results = []

        def for_one(weights: dict[str, Tensor], rows: list[Tensor]) -> list[Tensor]:
            own = tree_map(lambda leaf: rows.pop(0) if has_rows(leaf) else leaf, arguments)
            results.append(torch.func.functional_call(call, weights, *own))
            outputs: list[Tensor] = []
            self._rebuilt(results[0], outputs.append, dim)
            if wrong := [x for x in outputs if x.shape[dim : dim + 1] != (count,)]:
                raise ValueError(
                    f"in a stack, {self!r} must return a row for each row of its input, along "
                    f"dimension {dim}; but for {count} it gave the shape {list(wrong[0].shape)}. "
                    "Expand a weight to the rows, and take means outside the module."
                )
            return outputs

        call = _Call(self.module, self.name)
        weights = dict(call.named_parameters()) | dict(call.named_buffers())
        rows = [x.unflatten(dim, (count, self.size)) for x in tree_leaves(arguments) if has_rows(x)]
        mapped = torch.vmap(for_one, (0, dim + 1), dim + 1, randomness="different")
        outputs = iter(mapped(weights, rows))
        return self._rebuilt(results[0], lambda _: next(outputs).flatten(dim, dim + 1), dim)

    def _rebuilt(self, result: object, replace: Callable[[Tensor], object], dim: int) -> Any:
        """`result` with each tensor replaced, even inside one of torch's distributions."""

        def rebuilt(leaf: object) -> object:
            if isinstance(leaf, Tensor):
                return replace(leaf)
            if isinstance(leaf, Distribution):
                leaf = copy.copy(leaf)
                fields = {k: x for k, x in vars(leaf).items() if not isinstance(x, torch.Size)}
                vars(leaf).update(tree_map(rebuilt, fields))
                sizes = enumerate(leaf.batch_shape)
                leaf._batch_shape = torch.Size([x * self.size if n == dim else x for n, x in sizes])
            elif not isinstance(leaf, int | float | str | None):
                raise TypeError(
                    f"in a stack, {self!r} may return tensors, structs and torch's plain "
                    f"distributions, but not a {type(leaf).__name__}. Return the tensors, and "
                    "build it from them outside the module."
                )
            return leaf

        return tree_map(rebuilt, result)


class _Call(nn.Module):
    """`functional_call` calls only `forward`."""

    def __init__(self, module: nn.Module, name: str) -> None:
        super().__init__()
        self.module, self.name = module, name

    def forward(self, *args: object, **kwargs: object) -> object:
        return getattr(self.module, self.name)(*args, **kwargs)

"""Running any other module for all members at once, through `torch.vmap`."""

import contextvars
import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from rl_mind.nn._encoder import takes_arrays
from rl_mind.stacking._rows import MAPPING, called_from_outside, rows_each
from rl_mind.stacking._weights import guard

_TAKE_VECTORS = (
    *(nn.Linear, nn.Bilinear, nn.LayerNorm, nn.RMSNorm, nn.PReLU, nn.Embedding, nn.RNNCellBase),
    *(nn.ParameterList, nn.ParameterDict),
)


class MappedMethod:
    """Stands in for a method of a module whose tensors are `[S, ...]`."""

    def __init__(self, module: nn.Module, name: str, size: int) -> None:
        self.module, self.name, self.size = module, name, size
        self._takes_vectors = not takes_arrays(module) and all(
            isinstance(part, _TAKE_VECTORS) or not (part._parameters or part._buffers)
            for part in module.modules()
            if type(part).__module__.startswith("torch.nn.modules.")
        )

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if (outer := MAPPING.get()) is not None:  # The weights are one member's already.
            if self.module not in outer:
                raise called_from_outside()
            return self._plain(*args, **kwargs)
        given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if not given:
            result = self._plain(*args, **kwargs)
            if any(getattr(leaf, "grad_fn", None) for leaf in tree_leaves(result)):
                raise ValueError(
                    f"{self!r} has no rows, so it would mix the weights of all members. Give it "
                    "the observations, and return a value for each."
                )
            return result
        validates = Distribution._validate_args  # Older torch branches on the data to do so.
        try:
            Distribution.set_default_validate_args(False)
            return self._for_all_members(given[0], (args, kwargs))
        except RuntimeError as error:
            error.add_note(
                f"A stack runs {self!r} through torch.vmap, which lacks some operations, and "
                "allows no .item(), no `if` on a tensor and no shape that depends on the data. "
                "Move that step out of the module, or train the seeds one by one."
            )
            raise
        finally:
            Distribution.set_default_validate_args(validates)

    def __repr__(self) -> str:
        return f"{type(self.module).__name__}.{self.name}"

    def _plain(self, *args: object, **kwargs: object) -> Any:
        return getattr(type(self.module), self.name)(self.module, *args, **kwargs)

    def _for_all_members(self, first: Tensor, arguments: Any) -> Any:
        # The rows are along `B` in a rollout of vectors `[T, B, width]` or of indices `[T, B]`.
        is_rollout = first.ndim == (2 if first.dtype in (torch.int32, torch.int64) else 3)
        dim = 1 if is_rollout and self._takes_vectors else 0
        total = first.shape[dim] if first.ndim else 1
        where = f"dimension {dim} of the input {list(first.shape)} of {self!r}"
        count, results = rows_each(total, self.size, where), []

        def has_rows(leaf: object) -> bool:
            return isinstance(leaf, Tensor) and leaf.shape[dim : dim + 1] == (total,)

        def for_one(weights: dict[str, Tensor], rows: list[Tensor]) -> Any:
            own = tree_map(lambda leaf: rows.pop(0) if has_rows(leaf) else leaf, arguments)
            before = dict(weights)
            MAPPING.set(set(self.module.modules()))
            with _NoiseForEach():
                results.append(torch.func.functional_call(call, weights, *own))
            outputs: list[Tensor] = []
            self._rebuilt(results[0], outputs.append, dim)
            if wrong := [x for x in outputs if x.shape[dim : dim + 1] != (count,)]:
                raise ValueError(
                    f"in a stack, {self!r} must return a row for each row of its input, along "
                    f"dimension {dim}; but for {count} it gave the shape {list(wrong[0].shape)}. "
                    "Expand a weight to the rows, and take means outside the module."
                )
            return outputs, {name: x for name, x in weights.items() if x is not before[name]}

        call = _Call(self.module, self.name)
        weights = dict(call.named_parameters()) | dict(call.named_buffers())
        guard(weights.values(), self.size)
        rows = [x.unflatten(dim, (count, self.size)) for x in tree_leaves(arguments) if has_rows(x)]
        mapped = torch.vmap(for_one, (0, dim + 1), (dim + 1, 0), randomness="different")
        outputs, assigned = contextvars.copy_context().run(mapped, weights, rows)
        for path, tensor in assigned.items():  # As by `self.mean = self.mean + step`.
            owner, _, name = path.rpartition(".")
            setattr(call.get_submodule(owner), name, tensor.contiguous())
        return self._rebuilt(results[0], lambda _: outputs.pop(0).flatten(dim, dim + 1), dim)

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


class _NoiseForEach(TorchFunctionMode):
    """`Normal.rsample` fills a `torch.empty`, which `vmap` would share. A `rand` it does not."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        is_blank = func is torch.empty and result.is_floating_point()
        return torch.rand_like(result) if is_blank else result

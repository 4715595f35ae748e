"""What the optimisers do. This is cheap enough to follow in every trial."""

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .._findings import Place, place_in_program
from ._observer import tensors_in, weights_of


class Updates:
    """Counts the steps of all optimisers.

    Attributes:
        total: How many there were.
        self_copies: Where a network that is being trained was loaded with its own weights.
    """

    def __init__(self) -> None:
        self.total = 0
        self.self_copies: list[Place | None] = []
        self._counts = WeakIdKeyDictionary()

    @contextlib.contextmanager
    def counted(self) -> Iterator[None]:
        load = nn.Module.load_state_dict

        def loading(module: nn.Module, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
            for name, weight in module.named_parameters():
                source = state_dict.get(name)
                is_own = isinstance(source, Tensor) and source.data_ptr() == weight.data_ptr()
                if is_own and weight in self._counts:
                    self.self_copies.append(place_in_program(traceback.walk_stack(sys._getframe())))
                    break
            return load(module, state_dict, *args, **kwargs)

        with (
            register_optimizer_step_pre_hook(self._count),
            mock.patch.object(nn.Module, "load_state_dict", loading),
        ):
            yield

    def _count(self, optimizer: Optimizer, *_: object) -> None:
        self.total += 1
        for weight in weights_of(optimizer):
            if weight.ndim > 1 and weight.grad is not None:
                self._counts[weight] = self._counts.get(weight, 0) + 1

    def behind(
        self, questions: Mapping[str, Callable[[Tensor], object]], obs: Tensor
    ) -> dict[str, int | None]:
        """How often the weights behind each function were updated, or None if it uses none.

        A later function is judged by the weights that the earlier ones lack, if there are any.
        """
        counts: dict[str, int | None] = {}
        earlier: set[Tensor] = set()
        for name, ask in questions.items():
            with _Weights() as used:
                ask(obs)
            own, earlier = used.weights - earlier or used.weights, earlier | used.weights
            counts[name] = max((self._counts.get(x, 0) for x in own), default=None)
        return counts


class _Weights(TorchFunctionMode):
    """Collects the weight matrices that a block uses."""

    def __init__(self) -> None:
        self.weights: set[Tensor] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.weights.update(
            x for x in tensors_in(args) if isinstance(x, nn.Parameter) and x.ndim > 1
        )
        return func(*args, **kwargs or {})

"""What the optimisers do. This is cheap enough to follow in every trial."""

import contextlib
import warnings
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .._findings import finding
from .._probe import Probe
from .._report import Finding
from ._observer import here, tensors_in, weights_of


class Updates:
    """Counts the steps of all optimisers, and notes the networks that run.

    Attributes:
        total: How many steps there were.
        matrices: How many different weight matrices they updated.
        wrong_copies: A finding for each time that a trained network was loaded from itself, or
            from a network that was not trained.
    """

    def __init__(self) -> None:
        self.total = self.matrices = 0
        self.wrong_copies: list[Finding] = []
        self._counts = WeakIdKeyDictionary()
        self._acting: set[Tensor] = set()
        # How often each module ran, and after how many updates it first and last did.
        self._runs: dict[nn.Module, tuple[int, int, int]] = {}
        self._first_values: dict[Tensor, Tensor] = {}

    @contextlib.contextmanager
    def counted(self, on_update: Callable[[], None]) -> Iterator[None]:
        load = nn.Module.load_state_dict

        def loading(module: nn.Module, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
            self._look_at_copy(module, state_dict)
            return load(module, state_dict, *args, **kwargs)

        with (
            register_optimizer_step_pre_hook(lambda *_: on_update()),
            register_optimizer_step_pre_hook(self._count),
            register_module_forward_pre_hook(self._note),
            mock.patch.object(nn.Module, "load_state_dict", loading),
            warnings.catch_warnings(action="ignore"),
        ):
            # Only `soft_update` knows that it was given one network twice.
            warnings.filterwarnings("always", "source and target share all their weights")
            warnings.showwarning = self._on_warning
            yield

    def _on_warning(self, message: object, *_: object, **__: object) -> None:
        if "share all their weights" in str(message) and self.total:
            self.wrong_copies.append(finding("target-not-delayed same", here()))

    @property
    def has_networks(self) -> bool:
        return bool(self._runs or self.total)

    def has_trained(self, weight: Tensor) -> bool:
        return weight in self._counts

    def has_still_target(self, widths: Container[int] | None = None) -> bool:
        """Whether a matrix never changed, though one of its shape was trained.

        Only those count that give one of `widths`, since a program may keep a random network.
        """
        trained = {x.shape for x in self._counts if widths is None or len(x) in widths}
        return any(weight.shape in trained for weight in self._still())

    def has_still_actor(self, width: int) -> bool:
        """Whether a layer that ran for acting, and gives `width` numbers, never changed."""
        acting = [(x, first) for x, first in self._first_values.items() if x in self._acting]
        return any(len(x) == width and torch.equal(x, first) for x, first in acting)

    def has_changed_nothing(self) -> bool:
        """Whether some matrices ran, and all are as they were. Many may be a population."""
        values = self._first_values
        return 0 < len(values) < 50 and all(torch.equal(x, first) for x, first in values.items())

    def _still(self) -> list[Tensor]:
        """Those that have run from the first updates to the latest, and about as often.

        That leaves out a copy that was evaluated, and one that a newer copy has replaced.
        """
        busy = [
            module
            for module, (runs, first, last) in self._runs.items()
            if runs >= max(self.total / 6, 20) and first <= 20 and last >= self.total / 2
        ]
        weights = (x for module in busy for x in module.parameters(recurse=False))
        untrained = (x for x in weights if x in self._first_values and x not in self._counts)
        return [x for x in untrained if torch.equal(x, self._first_values[x])]

    def _note(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if isinstance(module, nn.Linear) and inputs:
            setting = Probe.setting
            if inputs[0].numel() <= len(setting.envs) * module.in_features:
                setting.decisions += 1
                self._acting.add(module.weight)
        if module in self._runs:
            runs, first, _ = self._runs[module]
            self._runs[module] = runs + 1, first, self.total
        elif len(self._runs) < 500:  # A program may build networks without end.
            self._runs[module] = 1, self.total, self.total
            for weight in module.parameters(recurse=False):
                if not nn.parameter.is_lazy(weight) and weight.ndim > 1:
                    self._first_values[weight] = weight.detach().clone()

    def _look_at_copy(self, module: nn.Module, state_dict: Mapping[str, object]) -> None:
        trained = [(name, x) for name, x in module.named_parameters() if x in self._counts]
        for name, weight in trained[:1]:
            source = state_dict.get(name)
            address = source.data_ptr() if isinstance(source, Tensor) else None
            if address == weight.data_ptr():
                self.wrong_copies.append(finding("target-not-delayed same", here()))
            elif any(x.data_ptr() == address for x in self._still()):
                self.wrong_copies.append(finding("no-bootstrap backwards", here()))

    def _count(self, optimizer: Optimizer, *_: object) -> None:
        self.total += 1
        for weight in weights_of(optimizer):
            if weight.ndim > 1 and weight.grad is not None:
                self._counts[weight] = count = self._counts.get(weight, 0) + 1
                self.matrices += count == 1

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

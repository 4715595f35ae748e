"""Taking back what a call did to tensors, so that the function can be called in its place."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class Undo:
    """Keeps the gradients of `weights` now, and other things just before they change."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self._weights, self._gradients = weights, [weight.grad for weight in weights]
        self._tensors: list[tuple[Tensor, Tensor]] = []
        self._generators: dict[torch.Generator, Tensor] = {}
        self._actions: list[Callable[[], object]] = []

    @property
    def size(self) -> int:
        """The bytes that are kept."""
        return sum(old.nbytes for _, old in self._tensors)

    def keep(self, tensor: Tensor) -> None:
        self._tensors.append((data := tensor.data, data.clone()))

    def keep_generator(self, generator: torch.Generator) -> None:
        if generator not in self._generators:
            self._generators[generator] = generator.get_state()

    def keep_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        states = {weight: dict(state) for weight, state in optimizer.state.items()}
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        kept = [value for state in states.values() for value in state.values()]
        for tensor in (*weights, *(weight.grad for weight in weights), *kept):
            if isinstance(tensor, Tensor):
                self.keep(tensor)

        def restore() -> None:  # A first step adds entries.
            for weight in optimizer.state.keys() - states.keys():
                del optimizer.state[weight]
            for weight, state in states.items():
                optimizer.state[weight].clear()
                optimizer.state[weight].update(state)

        self._actions.append(restore)

    def restore(self) -> None:
        for tensor, old in reversed(self._tensors):
            tensor.copy_(old)
        for generator, state in self._generators.items():
            generator.set_state(state)
        for action in reversed(self._actions):
            action()
        for weight, gradient in zip(self._weights, self._gradients, strict=True):
            weight.grad = gradient

    def current(self) -> list[Tensor | None]:
        """What all that was kept has become."""
        gradients = [weight.grad for weight in self._weights]
        states = [generator.get_state() for generator in self._generators]
        return [*(tensor for tensor, _ in self._tensors), *states, *gradients]

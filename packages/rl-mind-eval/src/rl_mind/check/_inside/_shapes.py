"""Tensors that meet in the wrong shapes, or along the wrong axis."""

from collections import defaultdict

from torch import Tensor
from torch.nn import Parameter
from torch.utils.weak import WeakIdKeyDictionary

from .._findings import Place
from ._observer import Call, Observer, is_uniform, made_by, on_gradient

LOSSES = {"mse_loss", "smooth_l1_loss", "huber_loss", "l1_loss"}
_PAIRWISE = {"add", "sub", "mul", "div", "min", "max", "minimum", "maximum", "where", *LOSSES}
_CARRIERS = {"view", "reshape", "squeeze", "unsqueeze", "flatten", "float", "to", "detach", "neg"}
_CARRIERS |= {"clamp", "clone", "mean", "sum", *_PAIRWISE}


class Shapes(Observer):
    """A suspect result counts only if it reaches a loss, so it is followed from call to call."""

    calls = frozenset({"argmax", "softmax", "log_softmax", "log_prob", *_CARRIERS})
    subject = "the shapes of tensors"

    def __init__(self) -> None:
        super().__init__()
        self._suspects = WeakIdKeyDictionary()
        self._sums: dict[tuple[Place | None, int], set[float]] = defaultdict(set)
        self._unsummed: tuple[int, ...] | None = None

    def on_call(self, call: Call) -> None:
        if call.name == "argmax" or (call.name == "max" and isinstance(call.result, tuple)):
            indices = call.result[1] if call.name == "max" else call.result
            self._suspect(indices, "wrong-target argmax", call)
        elif call.name in ("softmax", "log_softmax"):
            dim, shape = call.kwargs.get("dim", [*call.args, None][1]), call.result.shape
            if len(shape) == 2 and shape[0] != self.body.width == shape[1] and dim in (0, -2):
                self.sighted("mixes-rows softmax", call.place, times=3, shape=list(shape))
        elif call.name == "log_prob":
            if self._has_dimensions(call.result.shape[-1:]) and call.tensors[0].is_floating_point():
                self._unsummed = call.result.shape
        elif isinstance(call.result, Tensor):
            self._follow(call)
            if call.name in _PAIRWISE and len(call.tensors) > 1:
                self._look_at_pair(call)

    def on_error(self, call: Call) -> None:
        shapes = [x.shape for x in call.tensors]
        if call.name == "setitem" and shapes and shapes[-1] == self._unsummed:
            self.sighted("broadcast log-prob", call.place, shape=list(shapes[-1]))
        elif call.name in _PAIRWISE:
            for shape in shapes:
                if shape == self._unsummed and shape[:-1] in shapes:
                    self.sighted("broadcast log-prob", call.place, shape=list(shape))

    def _look_at_pair(self, call: Call) -> None:
        first, second = call.tensors[0], call.tensors[-1]
        small, large = sorted((first, second), key=lambda x: (x.ndim, x.numel()))
        shapes = {"first": list(first.shape), "second": list(second.shape)}
        is_per_dimension = small.shape[1:] == (1,) and self._has_dimensions(large.shape[1:])
        if small.numel() > 1 and large.shape == (*small.shape, 1) and len(set(small.shape)) == 1:
            # A constant, such as the atoms of a distributional critic, may fit a batch by chance.
            if self._varies(call, 0, first) & self._varies(call, 1, second):
                self._suspect(call.result, "broadcast", call, **shapes)
        elif call.name == "sub" and self._is_centred_over_rows(first, second):
            self._suspect(call.result, "mixes-rows mean", call, shape=list(first.shape))
        elif large.requires_grad or large.numel() == 1:
            return
        elif call.name == "mul" and _is_average(small) and self._varies(call, 1, large):
            self._suspect(call.result, "broadcast averaged", call, size=large.numel())
        elif call.name in {"sub", *LOSSES} and small.requires_grad and is_per_dimension:
            self._suspect(call.result, "broadcast log-prob", call, shape=list(large.shape))

    def _has_dimensions(self, shape: tuple[int, ...]) -> bool:
        """Whether `shape` is that of a continuous action of several numbers."""
        return not self.body.discrete and shape == (self.body.width,) != (1,)

    def _is_centred_over_rows(self, values: Tensor, mean: Tensor) -> bool:
        """Is a mean over the batch taken from a value for each action, as in a duelling head?"""
        is_per_action = self.body.discrete and values.shape[1:] == (self.body.width,)
        is_over_rows = made_by(mean) == "Mean" and mean.shape[:-1] in ((), (1,))
        is_head = is_over_rows and is_per_action and made_by(values) in ("Add", "Addmm")
        return is_head and len(values) > self.body.width

    def _varies(self, call: Call, position: int, tensor: Tensor) -> bool:
        sums = self._sums[call.place, position]
        if len(sums) < 2:
            sums.add(tensor.detach().sum().item())
        return len(sums) > 1

    def _suspect(self, result: Tensor, key: str, call: Call, **facts: object) -> None:
        place, is_sum = call.place, call.name in ("add", "sub")

        def confirm() -> None:
            self.sighted(key, place, times=3, **facts)

        if result.requires_grad:
            # The mean of a broadcast sum is the mean that was meant.
            on_gradient(result, lambda grad: None if is_sum and is_uniform(grad) else confirm())
        self._suspects[result] = confirm  # One with a gradient may yet be detached.

    def _follow(self, call: Call) -> None:
        suspects = [x for x in call.tensors if x in self._suspects]
        confirms = [self._suspects[x] for x in suspects]
        if not confirms:
            return
        if not call.result.requires_grad or suspects[0].requires_grad:
            takes_floats = any(x.is_floating_point() for x in call.tensors)
            if call.result.is_floating_point() or not takes_floats:
                self._suspects[call.result] = confirms[0]
        # What meets a weight is no target. A noisy layer's noise is an outer product, for one.
        elif call.name in _PAIRWISE and not any(isinstance(x, Parameter) for x in call.tensors):
            on_gradient(call.result, lambda _: confirms[0]())


def _is_average(tensor: Tensor) -> bool:
    """Whether it is the mean or the sum of a whole tensor, or minus that."""
    node = None if tensor.ndim else tensor.grad_fn
    if node and made_by(tensor) == "Neg":
        node = node.next_functions[0][0]
    return node is not None and node.name().startswith(("Mean", "Sum"))

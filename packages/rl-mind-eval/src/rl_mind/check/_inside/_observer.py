"""What the observers of a program share."""

import contextlib
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import Any, ClassVar
from unittest import mock

from torch import Tensor
from torch.autograd.graph import Node
from torch.distributions import Beta, Categorical, MultivariateNormal, Normal
from torch.optim import Optimizer

from .._body import Body
from .._findings import Place, finding, place_in_program
from .._probe import Probe
from .._report import Finding

PRODUCTS = frozenset({"linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "einsum"})


class Call:
    """One call of a torch function, or of a distribution's method.

    Attributes:
        name: Without underscores or an `r` for "reflected": `a * b` and `a.mul_(b)` are "mul".
        in_place: Whether it wrote into its first argument.
        result: What it gave, or the error that it raised.
    """

    def __init__(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any, in_place: bool
    ) -> None:
        self.name, self.args, self.kwargs = name, args, kwargs
        self.result, self.in_place = result, in_place
        self._tensors: list[Tensor] | None = None

    @property
    def tensors(self) -> list[Tensor]:
        """Those among the arguments."""
        if self._tensors is None:
            self._tensors = tensors_in([*self.args, *self.kwargs.values()])
        return self._tensors

    @cached_property
    def place(self) -> Place | None:
        """The program's line that made the call. Ask while the call is being observed."""
        return here()


class Observer:
    """Looks for one family of bugs. `Watch` calls its methods as the program runs.

    Attributes:
        calls: The names of the calls that it wants to see.
        subject: What it looks at, in words.
    """

    calls: ClassVar[frozenset[str]] = frozenset()
    subject: ClassVar[str]

    def __init__(self) -> None:
        self.found: dict[str, Finding] = {}
        self._sightings: Counter[tuple[str, Place | None]] = Counter()

    @property
    def body(self) -> Body:
        """The sizes and bounds of the task."""
        return Probe.setting.body

    def on_call(self, call: Call) -> None:
        """After a call whose name is in `calls`, outside the optimisers' steps."""

    def on_error(self, call: Call) -> None:
        """After any call that raised."""

    def on_env_step(self) -> None:
        """Before a step of any of the environments."""

    def before_backward(self, losses: list[Tensor]) -> None:
        """While the graph is still there."""

    def before_step(self, optimizer: Optimizer) -> None:
        """With the gradients that the step will use."""

    def conclude(self) -> None:
        """After the run."""

    def sighted(self, key: str, place: Place | None, times: int = 1, **facts: object) -> None:
        """Note a sign of the bug `key`. It is a finding once seen `times` times at one place."""
        self._sightings[key, place] += 1
        if self._sightings[key, place] >= times and key not in self.found:
            self.found[key] = finding(key, place, **facts)


@contextlib.contextmanager
def distributions_shown(show: Callable[[Call], None]) -> Iterator[None]:
    """Show each call of `log_prob` and `entropy`, which are no torch functions."""

    def shown(name: str, method: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def call(*args: Any, **kwargs: Any) -> Tensor:
            result = method(*args, **kwargs)
            show(Call(name, args, kwargs, result, in_place=False))
            return result

        return call

    with contextlib.ExitStack() as stack:
        for kind in (Beta, Categorical, MultivariateNormal, Normal):
            for name in ("log_prob", "entropy"):
                stack.enter_context(mock.patch.object(kind, name, shown(name, getattr(kind, name))))
        yield


def here() -> Place | None:
    """The line that the program has reached."""
    return place_in_program(traceback.walk_stack(sys._getframe()))


def tensors_in(items: Iterable[object]) -> list[Tensor]:
    """Also those within lists, as `torch.cat` takes them."""
    flat = (x for item in items for x in (item if isinstance(item, list | tuple) else [item]))
    return [x for x in flat if isinstance(x, Tensor)]


def weights_of(optimizer: Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def on_gradient(tensor: Tensor, take: Callable[[Tensor], object]) -> None:
    """Show `take` the gradient of the loss with respect to `tensor`, at each backward pass."""

    def hook(gradient: Tensor | None) -> None:
        if gradient is not None and gradient.numel():
            take(gradient.detach())

    tensor.register_hook(hook)


def graph(*tensors: Tensor | Node) -> Iterator[Node]:
    """Every node of the autograd graph that led to `tensors`."""
    waiting = [node for x in tensors if (node := x.grad_fn if isinstance(x, Tensor) else x)]
    seen = set(waiting)
    while waiting:
        yield (node := waiting.pop())
        new = {parent for parent, _ in node.next_functions if parent} - seen
        seen |= new
        waiting += new


def matrices(tensor: Tensor | Node) -> set[Tensor]:
    """The weight matrices that `tensor` was computed from, with a gradient."""
    leaves = (getattr(node, "variable", None) for node in graph(tensor))
    return {leaf for leaf in leaves if leaf is not None and leaf.ndim > 1}


def made_by(tensor: Tensor) -> str:
    """The operation that gave `tensor` its gradient, such as "Tanh", or nothing."""
    return tensor.grad_fn.name().partition("Backward")[0] if tensor.grad_fn else ""


def is_uniform(tensor: Tensor) -> bool:
    return bool(tensor.max() - tensor.min() <= 1e-5 * tensor.abs().max())


@cache
def plain_name(name: str) -> tuple[str, bool]:
    """A call's plain name, and whether it writes into its first argument."""
    in_place = name.endswith("_") and not name.endswith("__")
    name = name.strip("_").removeprefix("foreach_")
    if name[1:] in ("add", "sub", "mul", "div", "truediv", "matmul") and name[0] in "ir":
        name, in_place = name[1:], name[0] == "i"
    return {"truediv": "div", "clip": "clamp", "concat": "cat"}.get(name, name), in_place

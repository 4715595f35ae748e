"""Answering in the place of a program's networks, and noting the targets that it makes of that.

A head is a layer with one output, or with one for each action. Its output for a state is replaced
by a number that stands for that state alone. So a tensor of such numbers is a prediction, whatever
was done to its shape, and what it is compared with is its target. The learning rate is set to 0.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode

from .._body import Body
from .._findings import Place
from .._inside import (
    LOSSES,
    Call,
    distributions_shown,
    is_uniform,
    matrices,
    on_gradient,
    plain_name,
)
from .._probe import Probe
from .._trial import Numbers
from ._acting import Sights
from ._states import States, inherited, mark, recognised
from ._variables import declared_discounts, trained_target

Heads = frozenset[int]
Rows = list[tuple[int, float]]
"""States, each with a number that the program computed for it."""


@dataclass
class Head:
    """A last layer.

    Attributes:
        name: A hash of its first weights, which its copies share, in this run and in the next.
        place: Where it first ran.
        acts: Whether it ran on so few observations that it may be acting.
        learns: Whether a loss reached it.
        gives_logits: Whether its output went into a softmax.
        shifts: How many rows of its gradient did and did not move all of its outputs together.
    """

    name: int
    place: Place | None
    acts: bool = False
    learns: bool = False
    gives_logits: bool = False
    shifts: tuple[int, int] = 0, 0


class Regression(NamedTuple):
    """A line at which the output of some heads is compared with a target."""

    place: Place | None
    heads: Heads


Plant = Callable[[Head, int, Body], Numbers | None]
"""Gives a head of some width its outputs `[states, width]`, or None to leave it alone."""


class Reader(TorchFunctionMode):
    """Watches one run on a `Walk`.

    Attributes:
        targets: What each regression's predictions were pulled towards.
        scored: The matrices behind the log-probabilities in a loss.
        climbs: Where a loss moved a critic's input so as to raise (True) or lower its output, and
            the matrices that it reached.
        is_unaltered: Whether observations reached a network as the environment gave them.
        is_lost: Whether the program did something that cannot be followed.
        discounts: The numbers that the program calls its discount.
        trained_target: The name of a target network that is itself trained.
    """

    def __init__(self, plant: Plant) -> None:
        self.heads: dict[Tensor, Head] = {}
        self.targets: dict[Regression, Rows] = defaultdict(list)
        self._weights: dict[tuple[str, Place | None], Rows] = defaultdict(list)
        self.scored: set[Tensor] = set()
        self.climbs: list[tuple[bool, Place | None, set[Tensor]]] = []
        self.sights = Sights()
        self.discounts: set[float] | None = None
        self.trained_target: str | None = None
        self.is_unaltered = self.is_lost = False
        self._plant = plant
        self._tables: dict[Tensor, Tensor | None] = {}
        self._codes: dict[float, int] = {}
        self._pushed: Counter[Regression] = Counter()
        self._regressed: set[Tensor] = set()
        self._is_busy = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        def stand_still(optimizer: Optimizer, *_: object) -> None:
            for group in optimizer.param_groups:
                group["lr"] = 0.0
                self.is_lost |= bool(group.get("maximize"))

        with (
            register_optimizer_step_pre_hook(stand_still),
            mock.patch.object(torch.distributions.Distribution, "_validate_args", False),  # Slow.
            distributions_shown(self._see),
            self,
        ):
            yield

    def regressions(self) -> dict[Regression, Rows]:
        """Without differences that the loss does not shrink, such as those in a density."""
        return {x: rows for x, rows in self.targets.items() if self._pushed[x] <= len(rows) / 50}

    def scores(self) -> dict[Place | None, Rows]:
        """The weights of log-probabilities, without those of an entropy bonus, which are equal."""
        varied = {x: y for x, y in self._weights.items() if _varies([w for _, w in y[:256]])}
        # A distribution takes logarithms of its own, which say nothing more.
        best = {x: y for x, y in varied.items() if x[0] == "log_prob"} or varied
        return {place: rows for (_, place), rows in best.items()}

    def on_env_step(self, env: Probe) -> None:
        self.sights.on_env_step(env)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs := kwargs or {}))
        if self._is_busy or not isinstance(result, Tensor | tuple):
            return result
        name, in_place = plain_name(getattr(func, "__name__", ""))
        return self._see(Call(name, args, kwargs, result, in_place))

    def _see(self, call: Call) -> Any:
        self._is_busy = True
        try:
            return call.result if self.is_lost else self._follow(call, Probe.setting.body)
        except Exception:  # Unusual tensors, such as vmap's, are no bug of the program.
            self.is_lost = True
            return call.result
        finally:
            self._is_busy = False

    def _follow(self, call: Call, body: Body) -> Any:
        result = call.result
        if call.name == "sub" or call.name in LOSSES:
            self._look_at_difference(call)
        if seen := recognised(call, body):
            states, self.is_unaltered = seen[0], self.is_unaltered or seen[1]
            if len(states) <= len(Probe.setting.envs):
                self.sights.on_input(states)
        elif (known := inherited(call)) is None:
            return result
        else:
            states = known
        # A Gaussian's means and deviations may come from one layer.
        widths = 1, body.width, body.width * (1 if body.discrete else 2)
        if call.name == "linear" and result.shape[-1] in widths:
            result = self._planted(call, states, body)
        elif head := getattr(call.args[0], "_head_of_a_check", None):
            head.gives_logits |= call.name in ("softmax", "log_softmax", "logsumexp")
        mark(result, states)
        if call.name in ("log_prob", "log", "log_softmax", "cross_entropy"):
            self._look_at_log(call, states, body)
        return result

    def _planted(self, call: Call, states: States, body: Body) -> Any:
        output, weight = call.result, call.tensors[1]
        if weight not in self.heads:
            is_plain = isinstance(weight, Parameter) and output.element_size() >= 4
            if not is_plain or len(self.heads) > 64:
                return output
            head = self.heads[weight] = Head(hash(weight.detach().numpy().tobytes()), call.place)
            table = self._plant(head, output.shape[-1], body)
            if table is not None:
                self._codes |= {x: state for state, row in enumerate(table) for x in row if x}
                table = np.pad(table, ((0, 1), (0, 0)))  # For states that are not known.
            self._tables[weight] = None if table is None else output.new_tensor(table)
        head, outputs = self.heads[weight], self._tables[weight]
        head.acts |= len(states) <= len(Probe.setting.envs)
        if outputs is None:
            return output
        result = output - output.detach() + outputs[states].reshape(output.shape)
        result._head_of_a_check = head
        if result.requires_grad:
            place = call.place
            on_gradient(result, lambda grad: self._look_at_gradient(head, output, grad, place))
        return result

    def _look_at_gradient(
        self, head: Head, output: Tensor, grad: Tensor, place: Place | None
    ) -> None:
        head.learns = True
        if grad.shape[-1] > 1:
            size, shift = grad.abs().sum(-1), grad.sum(-1).abs()
            together = int((shift > size / 2).sum())
            head.shifts = (
                head.shifts[0] + together,
                head.shifts[1] + int((size > 0).sum()) - together,
            )
        elif len(self.climbs) < 8 and grad.numel() >= 8 and grad.any() and is_uniform(grad):
            is_critic = any(head.name in x.heads for x in self.targets)
            if is_critic and (actor := matrices(output) - self._regressed):
                self.climbs.append((bool(grad.sum() < 0), place, actor))

    def _look_at_difference(self, call: Call) -> None:
        if call.result.requires_grad:
            # A last step's target may be a plain number, which comes second even in `1 - value`.
            first, second = (torch.as_tensor(x) for x in [*call.args, *call.kwargs.values()][:2])
            is_swapped = call.name == "sub" and ((first - second) * call.result < 0).any()
            sign = -1 if is_swapped else 1
            if not self._is_prediction(call, first, second, sign):
                self._is_prediction(call, second, first, -sign)

    def _is_prediction(self, call: Call, prediction: Tensor, target: Tensor, sign: int) -> bool:
        """If so, its targets are noted once a loss is seen to pull it towards them."""
        pair = torch.broadcast_tensors(prediction.detach(), target.detach())
        if not prediction.requires_grad or pair[0].numel() > prediction.numel():
            return False
        said, wanted = (x.reshape(-1).double().numpy() for x in pair)
        states = np.array([self._codes.get(x, -1) for x in said.tolist()])
        if (states >= 0).mean() <= 0.5:
            return False
        behind, is_loss = matrices(prediction), call.name in LOSSES
        heads = frozenset(self.heads[x].name for x in behind if x in self.heads)
        regression = Regression(call.place, heads)
        if self.discounts is None:
            self.discounts, self.trained_target = declared_discounts(), trained_target(behind)

        def note(grad: Tensor) -> None:
            pull = sign * grad.reshape(-1).numpy() * (said - wanted)
            if is_loss:
                pull = np.abs(pull)
            elif len(said) >= 8 and is_uniform(grad):  # An actor's loss, such as `α log π - Q`.
                return
            self._pushed[regression] += int((pull < 0).sum())
            counts = (pull > 0) & (states >= 0)
            rows = zip(states[counts].tolist(), wanted[counts].tolist(), strict=True)
            self.targets[regression].extend(rows)
            self._regressed |= behind

        on_gradient(call.result, note)
        return True

    def _look_at_log(self, call: Call, states: States, body: Body) -> None:
        if call.name == "log_prob":
            is_score = not call.tensors[0].requires_grad
        else:  # A distributional critic takes logarithms too, of more numbers.
            is_score = body.discrete and call.result.numel() // len(states) in (1, body.width)
        if is_score and call.result.requires_grad and not call.result.numel() % len(states):
            key, sign = (call.name, call.place), 1 if call.name == "cross_entropy" else -1
            # Some are only printed, so the graph is walked once a gradient has come.
            node = None if self.scored else call.result.grad_fn

            def note(grad: Tensor) -> None:
                if node and not self.scored:
                    self.scored = matrices(node)
                pushes = sign * grad.reshape(len(states), -1).sum(1)
                rows = zip(states.tolist(), pushes.tolist(), strict=True)
                self._weights[key].extend(x for x in rows if x[0] >= 0)

            on_gradient(call.result, note)


def _varies(numbers: list[float]) -> bool:
    return bool(numbers) and bool(np.ptp(numbers) > 0.01 * np.abs(numbers).max())

"""Proving that the members of a stack do not influence each other."""

import contextlib
import contextvars
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from rl_mind.core._generators import generators_preserved
from rl_mind.core._members import LeakError
from rl_mind.core._rehearsal import REHEARSAL, Rehearsal
from rl_mind.stacking._modules import member_of
from rl_mind.stacking._stack import BEFORE_TRAINING, WATCHED

_SEEDS = (0, 1, 2)
# Each member in turn stays while the others change, so that a leak in any direction shows.
_CHANGED = [(0, 3, 4), (5, 1, 6), (7, 8, 2)]


class _UnrepeatableError(ValueError):
    pass


class _Enough(BaseException):
    """Ends a rehearsal from inside its optimiser."""


def check_independence(train: Callable[[tuple[int, ...]], object]) -> None:
    """Train four stacks of three, and raise unless no member depends on the others' seeds.

    It compares, bit for bit, the weights of all that `stack.module` and `stack.parameter` built,
    and each member's evaluations. Only code that runs is checked, so let `train` take a few
    gradient steps, and see episodes end.

    Args:
        train: Makes a `Stack` of the seeds that it is given, and trains it. It may return its
            `StackedEvaluator`.

    Raises:
        LeakError: The message names the first weights or evaluation that changed.
        ValueError: `train` builds no stack, or does not repeat itself even with the same seeds.
    """
    expected = _outcomes(train, _SEEDS)
    for seeds in _CHANGED:
        if (difference := _difference(expected, _outcomes(train, seeds))) is None:
            continue
        if _difference(expected, _outcomes(train, _SEEDS)):
            raise _UnrepeatableError(
                "train gives other results each time, even with the same seeds, so a leak cannot "
                "be seen. Seed its environments and any generator of its own."
            )
        raise LeakError(
            f"{difference} changed with the other members' seeds, from the stack {_SEEDS} to "
            f"{seeds}. Look for a mean, deviation, maximum or norm over all rows that is not the "
            "loss itself; rows that are shuffled, sampled or masked; a weight that was made "
            "outside the stack; or an `if` on the data. Stack has a method for most of these. "
            "An environment must draw from its own np_random, and not from a global generator."
        )


@contextlib.contextmanager
def rehearsed(
    train: Callable[[tuple[int, ...]], object], passed: Callable[[], None]
) -> Iterator[None]:
    """In the block, making a stack of several seeds first checks `train` for leaks, briefly.

    A program that makes no stack is thus never called twice.

    Args:
        train: As for `check_independence`. Each call is ended after its first few updates.
        passed: Called once no leak has been found.
    """

    def rehearse() -> None:
        BEFORE_TRAINING.set(lambda: None)
        try:
            with register_optimizer_step_post_hook(_count_update):
                check_independence(
                    lambda seeds: contextvars.copy_context().run(_briefly, train, seeds)
                )
        except _UnrepeatableError as error:
            warnings.warn(f"The stack could not be checked for leaks: {error}", stacklevel=3)
            return
        except Exception as error:
            error.add_note("This was raised while a stack of three seeds was checked for leaks.")
            raise
        passed()

    token = BEFORE_TRAINING.set(rehearse)
    try:
        yield
    finally:
        BEFORE_TRAINING.reset(token)


def _briefly(train: Callable[[tuple[int, ...]], object], seeds: tuple[int, ...]) -> object:
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(_Enough):
        REHEARSAL.set(Rehearsal(Path(folder)))
        return train(seeds)
    return None


def _count_update(*_: object) -> None:
    if rehearsal := REHEARSAL.get():
        rehearsal.updates += 1
        if rehearsal.is_over:
            raise _Enough


def _outcomes(
    train: Callable[[tuple[int, ...]], object], seeds: tuple[int, ...]
) -> dict[int, dict[str, Tensor]]:
    """For each seed, all that its member ended with, by name."""
    built: list[nn.Module | Tensor] = []
    token = WATCHED.set(built)
    try:
        with generators_preserved():
            members = getattr(train(seeds), "members", None)
    finally:
        WATCHED.reset(token)
    if not built:
        raise ValueError("train built no stacked module. It must use Stack(seeds).module(...).")
    outcomes: dict[int, dict[str, Tensor]] = {seed: {} for seed in seeds}
    for index, outcome in enumerate(outcomes.values()):
        for part in built:
            if isinstance(part, Tensor):
                outcome[f"parameter {len(outcome)}"] = part.detach()[index]
            else:
                for name, weight in member_of(part, index, len(seeds)).state_dict().items():
                    if isinstance(weight, Tensor):  # Extra state is the whole stack's.
                        outcome[f"{type(part).__name__}.{name} (tensor {len(outcome)})"] = weight
        for result in getattr(members[index], "history", ()) if isinstance(members, list) else ():
            outcome[f"evaluation at step {result.step}"] = result.rewards
    return outcomes


def _difference(
    first: dict[int, dict[str, Tensor]], second: dict[int, dict[str, Tensor]]
) -> str | None:
    for seed in sorted(first.keys() & second.keys()):
        for name in first[seed] | second[seed]:
            old, new = first[seed].get(name), second[seed].get(name)
            if old is None or new is None or not torch.allclose(old, new, 0, 0, equal_nan=True):
                return f"Seed {seed}'s {name}"
    return None

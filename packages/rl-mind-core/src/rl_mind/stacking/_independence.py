"""Proving that the members of a stack do not influence each other."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rl_mind.core._generators import generators_preserved
from rl_mind.stacking._modules import member_of
from rl_mind.stacking._stack import WATCHED

_SEEDS = (0, 1, 2)
# Each member in turn stays while the others change, so that a leak in any direction shows.
_CHANGED = [(0, 3, 4), (5, 1, 6), (7, 8, 2)]


class LeakError(AssertionError):
    """What one member of a stack learnt depends on the others."""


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
            raise ValueError(
                "train gives other results each time, even with the same seeds, so a leak cannot "
                "be seen. Seed its environments and any generator of its own."
            )
        raise LeakError(
            f"{difference} changed with the other members' seeds, from the stack {_SEEDS} to "
            f"{seeds}. Look for a mean, deviation, maximum or norm over all rows that is not the "
            "loss itself; rows that are shuffled, sampled or masked; a weight that was made "
            "outside the stack; or an `if` on the data. Stack has a method for most of these."
        )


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

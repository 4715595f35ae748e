"""What an evaluation gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class EvalResult:
    """One evaluation during training.

    Attributes:
        step: The number of training steps before it.
        rewards: `[num_envs]`, the return of each episode.
        is_best: Whether it beat all earlier evaluations.
        metrics: The evaluator's extra measurements, by name.
        lengths: `[num_envs]`, the number of steps in each episode, if that was recorded.
        final_info: For each of the evaluator's `info_keys`, its value `[num_envs, ...]` at the last
            step of each episode.
    """

    step: int
    rewards: Tensor
    is_best: bool
    metrics: dict[str, float] = field(default_factory=dict, kw_only=True)
    lengths: Tensor | None = field(default=None, kw_only=True, compare=False)
    final_info: dict[str, Tensor] = field(default_factory=dict, kw_only=True, compare=False)

    @property
    def mean(self) -> float:
        """The mean return."""
        rewards = self.rewards
        return float((rewards if rewards.is_floating_point() else rewards.float()).mean())

    def __repr__(self) -> str:
        extras = "".join(f", {name}={value:g}" for name, value in self.metrics.items())
        return (
            f"EvalResult(step={self.step}, mean={self.mean:g} over {self.rewards.numel()} "
            f"episodes, is_best={self.is_best}{extras})"
        )

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        # Results pickled by rl-mind 0.4.0 have no metrics, and those of 1.0.0 no final info.
        vars(self).update({"metrics": {}, "lengths": None, "final_info": {}, **state})


class History(list[EvalResult]):
    """A list of results that a notebook shows as a table."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # Users' pickles then name no private class.

    def _repr_html_(self) -> str:
        names = list(dict.fromkeys(name for result in self for name in result.metrics))
        rows = [_row("th", ["step", "mean return", "min", "max", *names, "best so far"])]
        for result in self:
            low, high = torch.aminmax(result.rewards)
            numbers = [result.mean, low.item(), high.item(), *map(result.metrics.get, names)]
            cells = ["" if number is None else f"{number:.4g}" for number in numbers]
            rows.append(_row("td", [f"{result.step:,}", *cells, "✓" if result.is_best else ""]))
        if len(rows) > 21:
            rows[6:-14] = [_row("td", [f"… {len(rows) - 20} more"])]
        return f"<table>{''.join(rows)}</table>"


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

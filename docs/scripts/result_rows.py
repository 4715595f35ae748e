"""The rows of docs/results.md: what is run, on which seeds, and the bar that it must reach."""

import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATA = Path(__file__).parents[1] / "data"

Runs = list[dict[str, Any]]
"""For each seed: the fields of its JSON line, `seed`, `cpu_seconds` and `curve`."""


def stored_runs(key: str) -> Runs:
    """The runs of a row, or none if it has not been run."""
    path = DATA / f"{key}.json"
    return json.loads(path.read_text("utf-8"))["runs"] if path.exists() else []


def median(runs: Runs, field: str) -> float:
    return float(statistics.median(run[field] for run in runs))


@dataclass(frozen=True)
class Bar:
    text: str
    is_met: Callable[[Runs], bool]


def returns(bar: float) -> Bar:
    return Bar(f"{bar}", lambda runs: median(runs, "mean_return") >= bar)


def on_four_seeds(bar: float) -> Bar:
    return Bar(f"{bar} on 4 seeds", lambda runs: sum(x["mean_return"] >= bar for x in runs) >= 4)


OPTIMAL = Bar(
    "optimal on every map",
    lambda runs: all(abs(x["mean_return"] - x["optimal_return"]) < 1e-4 for x in runs),
)


def finds_goal(success: float, ratio: float) -> Bar:
    return Bar(
        f"{success:.0%}, {ratio}",
        lambda runs: (
            median(runs, "success_rate") >= success and median(runs, "path_ratio") <= ratio
        ),
    )


def _halves_memoryless(runs: Runs) -> bool:
    baselines = [stored_runs(f"recurrent-memory-none-{way}") for way in ("greedy", "sampled")]
    if not all(baselines):
        return False
    best = min(median(baseline, "path_ratio") for baseline in baselines)
    return finds_goal(0.95, best / 2).is_met(runs)


HALVES_MEMORYLESS = Bar("95%, half the best ratio without memory", _halves_memoryless)


@dataclass(frozen=True)
class Row:
    """One line of a table. Rows with the same `task` share a panel of their section's picture."""

    key: str
    task: str
    command: str
    """What follows `hatch run train`."""
    bar: Bar | None
    seeds: int = 5
    section: str = "control"
    label: str = ""
    """Its name in the picture. By default, the example's."""


# For each table: the fields of the JSON line that it shows, with their headings and formats.
SECTIONS = {
    "recurrent": {"success_rate": ("Success", ".0%"), "path_ratio": ("Path ratio", ".2f")},
    "control": {"mean_return": ("Return", ".4g")},
}

CART, PENDULUM, CONTINUOUS = "CartPole-v1", "Pendulum-v1", "CartPoleContinuous-v1"
ROWS = [
    Row("cartpole-ppo", CART, "ppo", returns(475)),
    Row("cartpole-a2c", CART, "a2c", returns(475)),
    Row("cartpole-dqn", CART, "dqn", returns(475)),
    Row("cartpole-dqn-per", CART, "dqn --prioritized", returns(475), label="dqn, prioritised"),
    Row("cartpole-reinforce", CART, "reinforce", on_four_seeds(475)),
    Row("continuous-td3", CONTINUOUS, f"td3 --env {CONTINUOUS}", on_four_seeds(475)),
    Row("pendulum-ddpg", PENDULUM, "ddpg", returns(-200)),
    Row("pendulum-td3", PENDULUM, "td3", returns(-200)),
    Row("pendulum-sac", PENDULUM, "sac", returns(-200)),
    Row("pendulum-tqc", PENDULUM, "tqc", returns(-200)),
    Row("pendulum-ppo", PENDULUM, f"ppo --env {PENDULUM}", returns(-200)),
    Row("acrobot-ppo", "Acrobot-v1", "ppo --env Acrobot-v1", returns(-100)),
    Row("lunarlander-ppo", "LunarLander-v3", "ppo --env LunarLander-v3", returns(200), seeds=3),
    Row("grid-q-learning", "GridWorld-Tabular-v0", "q_learning", OPTIMAL),
]


def scenario_row(key: str, task: str, command: str, bar: Bar | None, label: str = "") -> Row:
    return Row(f"recurrent-{key}", task, command, bar, seeds=3, section="recurrent", label=label)


RECURRENT = {"ppo": "recurrent_ppo", "drqn": "drqn"}
ROWS += [
    scenario_row(f"{task}-{key}", task, f"{name} --scenario {task}", finds_goal(0.95, 1.3))
    for task in ("s1", "s2", "s3", "s4")
    for key, name in RECURRENT.items()
]
ROWS += [
    scenario_row(
        f"{task}-mnist-ppo",
        task,
        f"recurrent_ppo --scenario {task} --obs mnist",
        finds_goal(0.9, 1.5),
        label="recurrent_ppo, MNIST",
    )
    for task in ("s2", "s4")
]
ROWS += [
    scenario_row(f"memory-{key}", "memory", f"{name} --scenario memory", HALVES_MEMORYLESS)
    for key, name in RECURRENT.items()
]
ROWS += [
    scenario_row(
        f"memory-none-{way}",
        "memory",
        f"recurrent_ppo --scenario memory {flags}",
        None,
        label=f"no memory, {way}",
    )
    for way, flags in (("greedy", "--no-memory"), ("sampled", "--no-memory --no-greedy"))
]

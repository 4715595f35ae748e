"""The rows of docs/results.md: what is run, on which seeds, and what counts as having learnt."""

import json
import math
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


Check = Callable[[Runs], bool]


def returns(least: float) -> Check:
    return lambda runs: median(runs, "mean_return") >= least


def on_seeds(count: int, least: float) -> Check:
    return lambda runs: sum(run["mean_return"] >= least for run in runs) >= count


def is_optimal(runs: Runs) -> bool:
    return all(abs(run["mean_return"] - run["optimal_return"]) < 1e-4 for run in runs)


def each(field: str, least: float, most: float = math.inf) -> Check:
    return lambda runs: all(least <= run[field] <= most for run in runs)


def is_near_optimal(runs: Runs) -> bool:
    return all(run["optimal_return"] - run["expected_return"] < 0.02 for run in runs)


def legal_and_returns(least: float) -> Check:
    return lambda runs: not any(run["illegal_actions"] for run in runs) and returns(least)(runs)


def finds_goal(success: float, ratio: float) -> Check:
    return lambda runs: (
        median(runs, "success_rate") >= success and median(runs, "path_ratio") <= ratio
    )


def halves_memoryless(runs: Runs) -> bool:
    baselines = [stored_runs(f"recurrent-memory-none-{way}") for way in ("greedy", "sampled")]
    if not all(baselines):
        return False
    best = min(median(baseline, "path_ratio") for baseline in baselines)
    return finds_goal(0.95, best / 2)(runs)


@dataclass(frozen=True)
class Row:
    """One line of a table. Rows with the same `task` share a panel of their section's picture."""

    key: str
    task: str
    command: str
    """What follows `rl-mind train`."""
    has_learnt: Check | None
    published: str = ""
    """A published return, with its steps."""
    seeds: int = 5
    section: str = "control"
    label: str = ""
    """Its name in the picture. By default, the example's."""
    expert: str = ""
    """The command of a run, with the same seed, whose ten episodes make the dataset `SHOWN`."""


# For each table: the fields of the JSON line that it shows, with their headings and formats.
SECTIONS = {
    "recurrent": {"success_rate": ("Success", ".0%"), "path_ratio": ("Path ratio", ".2f")},
    "control": {"mean_return": ("Return", ".4g")},
    "tabular": {"mean_return": ("Return", ".4g"), "expected_return": ("Exact return", ".3f")},
    "goals": {"success_rate": ("Success", ".0%")},
    "larger": {"mean_return": ("Return", ".4g"), "training_return": ("In training", ".4g")},
}

CART, PENDULUM, CONTINUOUS = "CartPole-v1", "Pendulum-v1", "CartPoleContinuous-v1"
ROWS = [
    Row("cartpole-ppo", CART, "ppo", returns(475), "500 (100,000)"),
    Row("cartpole-a2c", CART, "a2c", returns(475), "500 (500,000)"),
    Row("cartpole-plain-dqn", CART, "plain_dqn", on_seeds(4, 475)),
    Row("cartpole-dqn", CART, "dqn", on_seeds(5, 475), "500 (50,000)"),
    Row("cartpole-dqn-per", CART, "dqn --prioritized", returns(475), label="dqn, prioritised"),
    Row("cartpole-reinforce", CART, "reinforce", on_seeds(4, 475)),
    Row("continuous-td3", CONTINUOUS, f"td3 --env {CONTINUOUS}", on_seeds(4, 475)),
    Row("pendulum-ddpg", PENDULUM, "ddpg", returns(-200), "-152 (20,000)"),
    Row("pendulum-td3", PENDULUM, "td3", returns(-200), "-152 (20,000)"),
    Row("pendulum-sac", PENDULUM, "sac", returns(-200), "-157 (20,000)"),
    Row("pendulum-tqc", PENDULUM, "tqc", returns(-200), "-151 (20,000)"),
    Row("pendulum-ppo", PENDULUM, f"ppo --env {PENDULUM}", returns(-200), "-172 (100,000)"),
    Row("acrobot-ppo", "Acrobot-v1", "ppo --env Acrobot-v1", returns(-100), "-74 (1,000,000)"),
    Row(
        "lunarlander-ppo",
        "LunarLander-v3",
        "ppo --env LunarLander-v3",
        returns(200),
        "242 (1,000,000)",
        seeds=3,
    ),
    Row("grid-q-learning", "GridWorld-Tabular-v0", "q_learning", is_optimal),
]

LAKE, CLIFF, RETURN = "FrozenLake-v1", "CliffWalking-v1", "mean_return"
ROWS += [
    Row(
        key,
        task,
        command,
        has_learnt,
        section="tabular",
        label=command.removesuffix(f" --env {task}"),
    )
    for key, task, command, has_learnt in [
        ("tabular-bandit", "Bandit-v0", "bandit", each("best_arm_share", 0.1)),
        ("tabular-value-iteration", LAKE, "value_iteration", each("expected_return", 0.744)),
        (
            "tabular-policy-iteration",
            LAKE,
            "value_iteration --method policy",
            each("expected_return", 0.744),
        ),
        ("tabular-monte-carlo", "Blackjack-v1", "monte_carlo", is_near_optimal),
        ("tabular-sarsa", CLIFF, "sarsa", each(RETURN, -17, -15)),
        ("tabular-q-learning", CLIFF, f"q_learning --env {CLIFF}", each(RETURN, -13)),
        ("tabular-dyna-q", "The Dyna maze", "dyna_q", each("episode_length", 14, 16)),
        ("tabular-tile-coding", "MountainCar-v0", "tile_coding", each(RETURN, -130)),
    ]
]
ROWS += [
    Row(key, task, command, has_learnt, section="goals", label=command)
    for key, task, command, has_learnt in [
        ("goals-her", "BitFlip-v0", "her", each("success_rate", 0.9)),
        ("goals-no-hindsight", "BitFlip-v0", "her --n-goals 0", each("success_rate", 0, 0.1)),
        ("goals-grpo", "TokenReversal-v0", "grpo", each("success_rate", 0.9)),
    ]
]


def larger_row(key: str, task: str, command: str, check: Check, **others: Any) -> Row:
    options: dict[str, Any] = {"seeds": 3, "section": "larger"} | others
    return Row(key, task, f"{command} --env {task}", check, **options)


SHOWN = "cartpole/expert-v0"
ROWS += [
    larger_row(
        "hopper-ppo",
        "Hopper-v5",
        "ppo",
        returns(2383),
        published="2,383 ± 272 (1,000,000)",
        seeds=8,
    ),
    larger_row("breakout-ppo", "MinAtar/Breakout-v1", "ppo", returns(10), published="28"),
    larger_row("taxi-q-learning", "Taxi-v4", "q_learning --mask", legal_and_returns(7)),
    larger_row(
        "cartpole-imitation",
        CART,
        f"imitation --demonstrations {SHOWN}",
        returns(475),
        expert="ppo",
    ),
]


def scenario_row(key: str, task: str, command: str, check: Check | None, label: str = "") -> Row:
    return Row(f"recurrent-{key}", task, command, check, seeds=3, section="recurrent", label=label)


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
    scenario_row(f"memory-{key}", "memory", f"{name} --scenario memory", halves_memoryless)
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

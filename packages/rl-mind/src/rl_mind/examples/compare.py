"""Is TD3 better than DDPG on Pendulum? Many seeds, learning curves, the critics' bias and a test.

Each algorithm's seeds train as one stack, and are stored when it ends. Stop the script at any point
and start it again: it does only the runs that are missing.
"""

import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import tyro
from matplotlib.figure import Figure

from rl_mind import plots, stats
from rl_mind.examples import ddpg, td3
from rl_mind.experiment import RunResult, sweep


@dataclass(frozen=True)
class Config:
    """Compare TD3 with DDPG, each with the defaults of its example."""

    seeds: int = 10  # How many runs each algorithm gets.
    steps: int = 10_000  # Environment steps in each run.
    out: Path = Path("outputs/compare")  # Keeps the runs, the picture and the verdict.
    jobs: int = -1  # How many stacks go at once. By default, one per core.
    stack: int = 10  # How many seeds train together, in one process.


def train_stack(config: td3.Config | ddpg.Config, seeds: tuple[int, ...]) -> RunResult:
    with tempfile.TemporaryDirectory() as folder:  # The sweep keeps all that we need.
        config = replace(config, seeds=seeds, out=Path(folder), quiet=True)
        return td3.train(config) if isinstance(config, td3.Config) else ddpg.train(config)


def compare(config: Config) -> str:
    """Do the missing runs, draw the picture and return the verdict."""
    if config.seeds < 2:
        raise ValueError(f"--seeds must be 2 or more for a test, got {config.seeds}.")
    algorithms: dict[str, td3.Config | ddpg.Config] = {
        "TD3": td3.Config(steps=config.steps, measure_bias=True),
        "DDPG": ddpg.Config(steps=config.steps, measure_bias=True),
    }
    seeds = range(config.seeds)
    results = sweep(
        train_stack, algorithms, seeds, config.out, stack=config.stack, n_jobs=config.jobs
    )

    figure = Figure(figsize=(12, 3.6), layout="constrained")
    curves, bias, finals = figure.subplots(1, 3, width_ratios=[3, 3, 2])
    plots.learning_curves(results, ax=curves).set(title="Learning")
    plots.learning_curves(results, metric="bias", ax=bias)
    bias.set(title="The critic's bias", ylabel="Q-value minus real return")
    bias.axhline(0, color="0.3", linestyle="--", linewidth=1)
    plots.final_scores(results, ax=finals).set(title="At the end", xlabel="return")
    figure.savefig(config.out / "compare.png", dpi=100)

    tests = []
    for title, metric in (("Final return", None), ("Final bias", "bias")):
        first, second = (stats.final_scores(results[name], metric=metric) for name in algorithms)
        comparison = stats.compare(first, second, names=("TD3", "DDPG"), quantity=metric)
        tests.append(f"{title}\n{comparison}")
    verdict = "\n\n".join(tests)
    (config.out / "verdict.txt").write_text(verdict + "\n", "utf-8")
    return verdict


def main(args: list[str] | None = None, prog: str | None = None) -> None:
    flags = tyro.cli(Config, args=args, prog=prog)
    try:
        print(compare(flags))
    except ValueError as error:  # Such as an --out that holds runs with other settings.
        sys.exit(f"error: {error}")
    print(f"The picture is {flags.out / 'compare.png'}", file=sys.stderr)


if __name__ == "__main__":
    main()

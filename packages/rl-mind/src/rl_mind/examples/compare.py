"""Is TD3 better than DDPG on Pendulum? Many seeds, learning curves, the critics' bias and a test.

This is `rl-mind sweep td3 ddpg --measure-bias --seeds 10`, written in Python. Stop it at any point
and start it again: it does only what is missing.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from rl_mind.examples import ddpg, td3
from rl_mind.experiment import report, sweep


@dataclass(frozen=True)
class Config:
    """Compare TD3 with DDPG, each with the defaults of its example."""

    seeds: int = 10  # How many runs each algorithm gets.
    steps: int = 10_000  # Environment steps in each run.
    out: Path = Path("outputs/compare")  # Keeps the runs and the report.
    jobs: int = -1  # How many stacks go at once. By default, one per core.
    stack: int = 10  # How many seeds train together, in one process.


def compare(config: Config) -> str:
    """Do the missing runs, write the report and return its table."""
    examples = {"TD3": td3, "DDPG": ddpg}
    trains = {name: x.train for name, x in examples.items()}
    configs = {
        name: x.Config(steps=config.steps, measure_bias=True) for name, x in examples.items()
    }
    sweep(trains, configs, range(config.seeds), config.out, stack=config.stack, n_jobs=config.jobs)
    return report(config.out, out=config.out)


def main(args: list[str] | None = None, prog: str | None = None) -> None:
    flags = tyro.cli(Config, args=args, prog=prog)
    try:
        print(compare(flags))
    except ValueError as error:  # Such as an --out that holds runs with other settings.
        sys.exit(f"error: {error}")
    print(f"The report is {flags.out / 'report.html'}", file=sys.stderr)


if __name__ == "__main__":
    main()

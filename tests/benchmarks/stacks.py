"""Times stacks of seeds, and checks that they learn as single runs do: `hatch run bench:stacks`.

Times are CPU seconds on one core, without imports. It rewrites the tables in
docs/stacks.md; all of them take about 25 minutes.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch

from rl_mind import stats
from rl_mind.examples import dqn, ppo, sac, td3
from tests.benchmarks import report
from tests.benchmarks.worker import ROOT

EXAMPLES = {"td3": td3, "sac": sac, "ppo": ppo, "dqn": dqn}
WIDE = {"hidden": (256, 256), "batch_size": 256}


def timed(name, **settings):
    """The seconds of one whole run, and its result."""
    with tempfile.TemporaryDirectory() as folder:
        config = EXAMPLES[name].Config(out=Path(folder), quiet=True, **settings)
        began = time.process_time()
        result = EXAMPLES[name].train(config)
        return time.process_time() - began, result


def warm_up():
    """torch and Matplotlib import much of themselves on first use."""
    torch.set_num_threads(1)
    timed("ppo", steps=1, seeds=5)


def median_return(result):
    return f"{statistics.median(result.summary['mean_returns']):.0f}"


def ten():
    yield "| Example | Ten seeds | Relative to one seed's time | Their median return |"
    yield "|---|--:|--:|--:|"
    for name in EXAMPLES:
        # Before and after, so that a drift in the machine's speed cancels.
        (before, _), (seconds, result), (after, _) = (timed(name, seeds=n) for n in (1, 10, 1))
        one = (before + after) / 2
        cells = f"{seconds:.1f} s | {seconds / one:.1f}× | {median_return(result)}"
        yield f"| `{name}` | {cells} |"


def rejax():
    command = ["hatch", "run", "bench-jax:python", "-c", "import sys; print(sys.executable)"]
    python = os.environ.get("RL_MIND_JAX_PYTHON")
    python = python or subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-1]
    yield "| Ten seeds | rl-mind | rejax, with compiling | without | Last return: ours, rejax's |"
    yield "|---|--:|--:|--:|--:|"
    for name in ("td3", "ppo"):
        settings = json.dumps(EXAMPLES[name].Config(seeds=10).settings())
        before, result = timed(name, seeds=10)
        peer = [python, ROOT / "tests/benchmarks/rejax_peer.py", name, settings]
        theirs = json.loads(subprocess.check_output(peer).splitlines()[-1])
        ours = (before + timed(name, seeds=10)[0]) / 2
        times = [theirs["compiling"] + theirs["running"], theirs["running"]]
        returns = stats.final_scores(result.evaluator.members), theirs["returns"]
        cells = [
            f"{ours:.1f} s",
            *(f"{seconds:.1f} s ({seconds / ours:.2f}× ours)" for seconds in times),
            ", ".join(f"{statistics.median(each):.0f}" for each in returns),
        ]
        yield f"| `{name}` | {' | '.join(cells)} |"


def wide():
    one = statistics.median(timed("td3", seed=seed, **WIDE)[0] for seed in range(3))
    seconds, _ = timed("td3", seeds=10, **WIDE)
    yield (
        "**Wide networks.** With 256×256 networks and batches of 256, "
        f"`td3` takes {one:.1f} s for one seed and {seconds:.1f} s for ten."
    )


def time_and_memory(name, seeds):
    """In a fresh process: the seconds, and by how many MB the peak of memory grows."""

    def peak():  # `getrusage` would start from the peak of the parent process.
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3

    warm_up()
    before = peak()
    seconds, _ = timed(name, seeds=seeds)
    return seconds, peak(), peak() - before


def hundred():
    yield "| Example | | Ten seeds | 100 seeds | Ratio |"
    yield "|---|---|--:|--:|--:|"
    for name in ("td3", "ppo"):
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            runs = [pool.apply(time_and_memory, (name, seeds)) for seeds in (10, 100)]
        titles = ("time", "s"), ("the process's peak memory", "MB"), ("its growth in the run", "MB")
        for (title, unit), few, many in zip(titles, *runs, strict=True):
            cells = f"{few:,.0f} {unit} | {many:,.0f} {unit} | {many / few:.1f}×"
            yield f"| {f'`{name}`' if unit == 's' else ''} | {title} | {cells} |"


def alike():
    yield "| Example | Score | Seeds 0 to 29, alone | Seeds 30 to 59, stacked | Welch's p |"
    yield "|---|---|---|---|--:|"
    for name in ("td3", "ppo"):
        alone = [timed(name, seed=seed)[1] for seed in range(30)]
        _, stack = timed(name, seed=30, seeds=30)
        runs = [one.evaluator for one in alone], stack.evaluator.members
        whole = len(stack.evaluator.history)
        scores = {
            "test": ([one.summary["mean_return"] for one in alone], stack.summary["mean_returns"]),
            "last evaluation": [stats.final_scores(side) for side in runs],
            "mean of the curve": [stats.final_scores(side, last=whole) for side in runs],
        }
        for title, sides in scores.items():
            found = stats.compare(*sides)
            yield f"| `{name}` | {title} | {found.a} | {found.b} | {found.welch_p:.2f} |"


TABLES = {table.__name__: table for table in (ten, rejax, wide, hundred, alike)}


def main():
    parser = argparse.ArgumentParser(prog="hatch run bench:stacks", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"some of: {', '.join(TABLES)}")
    names = parser.parse_args().tables or list(TABLES)
    if unknown := set(names) - TABLES.keys():
        parser.error(f"there is no table {min(unknown)!r}; choose among: {', '.join(TABLES)}")
    if hasattr(os, "sched_setaffinity"):  # The peer inherits it.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    warm_up()
    for name in names:
        lines = []
        for line in TABLES[name]():
            print(line, flush=True)
            lines.append(line)
        report.publish(ROOT / "docs/stacks.md", "\n".join(lines), name)
    print(f"Measured on {report.machine()}, and written into docs/stacks.md")


if __name__ == "__main__":
    main()

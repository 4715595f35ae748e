"""Times rl-mind against its peers: `hatch run bench:all`.

A full run rewrites the results in docs/speed.md. A quick or partial one draws under outputs/.
It fails if rl-mind is slower than Stable-Baselines3, Tianshou or TorchRL at collection or replay,
if a simulator has lost its speed, or if the buffer wastes memory.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from fnmatch import fnmatch

from tests.benchmarks import report
from tests.benchmarks.rows import OLD, ROWS
from tests.benchmarks.worker import ROOT, Worker

SCRIPTS = {
    "training": "Whole training runs",
    "gridworld": "GridWorld",
    "sb3_gridworld": "Stable-Baselines3 on GridWorld",
    "sweep": "A sweep on two cores",
}
KEYS = [*(row.key for row in ROWS), "memory", *SCRIPTS]
MEMORY_ROWS, MEMORY_LIMIT = 2_000_000, 1.05
VERSIONS = ["torch", "numpy", "gymnasium", "envpool", "stable-baselines3", "tianshou", "torchrl"]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="hatch run bench:all", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"names or patterns among: {', '.join(KEYS)}")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    parser.add_argument("--profile", action="store_true", help="also profile rl-mind's side")
    arguments = parser.parse_args()
    for pattern in arguments.rows:
        if not any(fnmatch(key, pattern) for key in KEYS):
            parser.error(f"no row matches {pattern!r}; choose among: {', '.join(KEYS)}")
    return arguments


def find_old_python():
    """The interpreter that has rl-mind 0.4.0; hatch installs it on first use."""
    if named := os.environ.get("RL_MIND_OLD_PYTHON"):
        return named
    command = ["hatch", "run", "bench-old:python", "-c", "import sys; print(sys.executable)"]
    return subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-1]


def measure(row, worker_for, rounds, seconds, profile):
    """Takes turns between the libraries, so that a busy moment hits all; the median counts."""
    turns = [
        (entry.name, worker := worker_for(entry), worker("prepare", entry.workload, arguments))
        for entry in (row.ours, *row.rivals)
        for arguments in entry.variants
    ]
    one_core = row.key != "async"
    times = [
        [worker("time", index, seconds, one_core) for _, worker, index in turns]
        for _ in range(rounds)
    ]
    # Ratios within a round, so that a drift in the machine's speed cancels.
    ours = statistics.median(one[0] for one in times)
    best = {}  # Of each library's variants.
    for column, (name, _, _) in enumerate(turns):
        ratio = statistics.median(one[column] / one[0] for one in times)
        best[name] = min(best.get(name, math.inf), ours * ratio)
    if profile:
        _, worker, index = turns[0]
        print(worker("profile", index, 1.0))
    for _, worker, _ in turns:
        worker("clear")
    return [
        report.Result(row, rival, best[row.ours.name], best[rival.name]) for rival in row.rivals
    ]


def compare(rows, old_python, arguments):
    """Prints the table as it comes; returns the results, its lines and the versions used."""
    rounds, seconds = (6, 0.02) if arguments.quick else (31, 0.04)
    results, lines = [], [report.HEADER]
    with ExitStack() as stack:
        ours, peers, old = (
            stack.enter_context(closing(Worker(python)))
            for python in (sys.executable, sys.executable, old_python)
        )
        if (found := old("version", "rl-mind")) != "0.4.0":
            sys.exit(f"{old_python} has rl-mind {found}, not 0.4.0: unset RL_MIND_OLD_PYTHON.")

        def worker_for(entry):
            return old if entry.name == OLD else peers if "peers." in entry.workload else ours

        print(report.HEADER)
        for row in rows:
            results += (new := measure(row, worker_for, rounds, seconds, arguments.profile))
            lines.append("\n".join(report.table_lines(new)))
            print(lines[-1], flush=True)
        versions = ", ".join(f"{name} {peers('version', name)}" for name in VERSIONS)
    return results, lines, versions


def main():
    arguments = parse_arguments()
    keys = [key for key in KEYS if any(fnmatch(key, one) for one in arguments.rows or ["*"])]
    full = not (arguments.rows or arguments.quick)
    old_python = find_old_python()

    results, paragraphs, failed = [], [], []
    if rows := [row for row in ROWS if row.key in keys]:
        results, lines, versions = compare(rows, old_python, arguments)
        machine = f"Measured on {report.machine()}, with {versions}."
        print(f"\n{machine}")
        image = "![How many times as fast rl-mind is as each peer](images/speed.png)"
        paragraphs += [machine, "### Single calls", image, "\n".join(lines)]
        failed += [
            f"{one.row.key}: {one.ratio:.3f}× as fast as {one.rival.name}, under {one.rival.floor}×"
            for one in results
            if one.ratio < one.rival.floor
        ]
    if "memory" in keys:
        with closing(Worker(sys.executable)) as fresh:  # A used process would recycle its memory.
            ratio = fresh("call", "workloads.buffer_memory", {"capacity": MEMORY_ROWS})
        paragraphs.append(report.memory_line(ratio, MEMORY_ROWS))
        print(f"\n{paragraphs[-1]}")
        if ratio > MEMORY_LIMIT:
            failed.append(f"memory: {ratio:.3f} times the tensors' bytes, over {MEMORY_LIMIT}")

    scratch = ROOT / "outputs" / f"speed-{time.strftime('%Y%m%d-%H%M%S')}.png"
    picture = ROOT / "docs/images/speed.png" if full else scratch
    if report.draw(results, picture):
        print(f"\nDrew {picture}")

    for name in (name for name in SCRIPTS if name in keys):
        print(f"\n### {SCRIPTS[name]}\n", flush=True)
        command = [sys.executable, "-m", f"tests.benchmarks.{name}", *["--quick"] * arguments.quick]
        environment = os.environ | {"RL_MIND_OLD_PYTHON": old_python, "OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
        print(done.stdout, end="")
        paragraphs.append(f"### {SCRIPTS[name]}\n\n{done.stdout.strip()}")
        if done.returncode:
            failed.append(f"{name}: its error is above")
    if full:
        report.publish(ROOT / "docs/speed.md", "\n\n".join(paragraphs))
        print("\nWrote the results into docs/speed.md")
    if failed:
        sys.exit("\n  ".join(["These checks failed:", *failed]))


if __name__ == "__main__":
    main()

"""Default runs of the examples, against those of an earlier commit: `hatch run bench:revision REV`.

Each run has a fresh process on one core, and the two sides take turns. Times are CPU seconds of
`train`, so they hold what it imports, its evaluations, its test and its picture.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.worker import ROOT

RUN = """
import importlib, json, resource, sys, time
example = importlib.import_module(f"rl_mind.examples.{sys.argv[1]}")
began = time.process_time()
result = example.train(example.Config(seed=int(sys.argv[2]), quiet=True))
seconds, usage = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF)
returns = [x.mean for x in result.evaluator.history] + [result.summary["mean_return"]]
print(json.dumps([seconds, usage.ru_maxrss / 1e3, returns]))
"""


def run(checkout, name, seed):
    """The seconds, the peak of memory in MB, and the returns of the evaluations and the test."""
    path = os.pathsep.join(map(str, sorted(checkout.glob("packages/*/src"))))
    settings = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", RUN, name, str(seed)]
        output = subprocess.check_output(command, cwd=folder, env=settings)
    return json.loads(output.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(prog="hatch run bench:revision", description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("examples", nargs="*", default=["td3", "sac", "dqn", "ppo"])
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", arguments.revision], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        print("| Example | Now | Then | Ratio | Peak memory, now / then | Equal returns |")
        print("|---|--:|--:|--:|--:|--:|")
        for name in arguments.examples:
            seeds = range(arguments.seeds)
            pairs = [(run(ROOT, name, seed), run(Path(folder), name, seed)) for seed in seeds]
            now, then = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
            time, memory = (statistics.median(a[i] / b[i] for a, b in pairs) for i in (0, 1))
            equal = sum(a[2] == b[2] for a, b in pairs)
            cells = f"{1 / time:.2f}× | {memory:.2f} | {equal} of {len(pairs)}"
            print(f"| `{name}` | {now:.2f} s | {then:.2f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main()

"""A process that holds one library's workloads and times them on request."""

import cProfile
import io
import json
import os
import pstats
import subprocess
import sys
import time
import warnings
from importlib import import_module, metadata
from pathlib import Path

ROOT = Path(__file__).parents[2]
# One thread, and none of the peers' chatter between the table's lines.
_SETTINGS = {"OMP_NUM_THREADS": "1", "PYGAME_HIDE_SUPPORT_PROMPT": "1", "RL_LOGGING_LEVEL": "ERROR"}


class Worker:
    """The harness's end: `worker("method", *arguments)` runs a method of `Bench` over there."""

    def __init__(self, python):
        self._process = subprocess.Popen(
            [python, "-m", "tests.benchmarks.worker"],
            cwd=ROOT,
            env=os.environ | _SETTINGS,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply:
            raise RuntimeError(f"The benchmark process stopped at {request}; its error is above.")
        return json.loads(reply)

    def close(self):
        self._process.communicate()


class Bench:
    def __init__(self):
        self._workloads = []

    def call(self, name, arguments):
        module, function = name.split(".")
        return getattr(import_module(f"tests.benchmarks.{module}"), function)(**arguments)

    def prepare(self, name, arguments):
        """Sets a workload up and warms it; returns its index."""
        workload = self.call(name, arguments)
        run = next(workload)
        run()
        self._workloads.append((workload, run))
        return len(self._workloads) - 1

    def time(self, index, seconds, one_core=False):
        """Wall-clock seconds per unit of work, over about this long."""
        if one_core and hasattr(os, "sched_setaffinity"):
            # The same core for every library: those of a virtual machine differ in speed.
            cores = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {min(cores)})
            try:
                return self.time(index, seconds)
            finally:
                os.sched_setaffinity(0, cores)
        run, units, start = self._workloads[index][1], 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds or not units:
            units += run() or 1
        return elapsed / units

    def profile(self, index, seconds):
        with cProfile.Profile() as profiler:
            self.time(index, seconds)
        text = io.StringIO()
        pstats.Stats(profiler, stream=text).strip_dirs().sort_stats("tottime").print_stats(20)
        return text.getvalue()

    def clear(self):
        while self._workloads:
            self._workloads.pop()[0].close()

    def version(self, distribution):
        return metadata.version(distribution)


def serve():
    # Replies keep the pipe to themselves: whatever a library prints goes to stderr.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    import torch

    torch.set_num_threads(1)
    warnings.showwarning = lambda *_: None  # Some peers turn filtered warnings back on.
    bench = Bench()
    try:
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            print(json.dumps(getattr(bench, method)(*arguments)), file=replies, flush=True)
    finally:
        bench.clear()


if __name__ == "__main__":
    serve()

"""How often `rl_mind.check` is right: `hatch run bench:checker`. It takes about half an hour.

The programs under `programs/tuning` set the checker's tolerances. Those under `programs/held_out`
and `programs/scripts` are for these tables alone: do not tune on them.
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from multiprocessing.pool import ThreadPool
from pathlib import Path

from rl_mind import examples
from rl_mind.check import check
from tests.benchmarks.planted import (
    EXPECTED,
    SCRIPTS,
    planted_bugs,
    right_programs,
    right_scripts,
    script_bugs,
)
from tests.benchmarks.report import machine, publish

PAGE = Path(__file__).parents[2] / "docs" / "debugging.md"
EXAMPLES = ["dqn", "ddpg", "td3", "sac", "tqc", "a2c", "ppo", "reinforce", "drqn", "recurrent_ppo"]


def run(job):
    case, seed = job
    program = case.load()
    report = check(program.train, program.ACTIONS, seed=seed)
    name = report.findings[0].name if report.findings else None
    print(case.path.stem, case.kind or "right", seed, name or report.verdict, file=sys.stderr)
    return case, report.verdict, name


def run_all(cases, seeds, jobs):
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        return pool.map(run, [(case, seed) for seed in seeds for case in cases], chunksize=1)


def bugs_text(results):
    rows = {}
    for case, _, name in results:
        wanted = EXPECTED[case.kind]
        row = rows.setdefault(f"`{wanted}`" if wanted else "none: plain DQN for double", Counter())
        row.update(planted=1, flagged=int(bool(name)), named=int(bool(name) and name == wanted))
    total = sum(rows.values(), Counter())
    lines = ["| Right finding | Checks | Flagged | Named first |", "|---|--:|--:|--:|"]
    for label, row in sorted(rows.items()):
        lines.append(f"| {label} | {row['planted']} | {row['flagged']} | {row['named']} |")
    shares = [f"{total[x]} ({total[x] / total['planted']:.1%})" for x in ("flagged", "named")]
    return "\n".join([*lines, f"| All | {total['planted']} | {' | '.join(shares)} |"])


def right_text(results):
    verdicts = Counter(verdict for _, verdict, _ in results)
    programs = len({case.path for case, _, _ in results})
    return (
        f"Of {len(results)} checks of the {programs} right programs, {verdicts['passed']} passed, "
        f"{verdicts['undecided']} were undecided, and {verdicts['failed']} gave a false alarm."
    )


def run_script(case, seed):
    """The whole command, with the CPU time of all its processes."""
    with tempfile.TemporaryDirectory() as folder:
        file = case.written(folder, "script")
        command = [sys.executable, "-m", "rl_mind", "check", file, "--json", "--seed", str(seed)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            (mark,) = json.load(child.stdout)
            seconds = sum(os.wait4(child.pid, 0)[2][:2])
    name = mark["finding"] if mark["verdict"] == "failed" else None
    label = case.path.relative_to(SCRIPTS)
    print(label, case.kind or "right", name or mark["verdict"], f"{seconds:.0f}", file=sys.stderr)
    return case, mark["verdict"], name, seconds


def scripts_text(seed, jobs):
    with ThreadPool(jobs) as pool:
        results = pool.map(lambda x: run_script(x, seed), right_scripts() + script_bugs(), 1)
    seconds = [x[3] for x in results]
    bugs, right = ([x[:3] for x in results if bool(x[0].kind) == y] for y in (True, False))
    return (
        f"{bugs_text(bugs)}\n\n{right_text(right)} The median check took "
        f"{statistics.median(seconds):.0f} CPU seconds, and the slowest {max(seconds):.0f}."
    )


def class_text(seed):
    """Ten right scripts, 17 with a bug, a syntax error, a crash and an endless loop."""
    draw = random.Random(seed)
    cases = draw.sample(right_scripts(), 10) + draw.sample(script_bugs(), 17)
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(cases):
            case.written(folder, f"student_{number}")
        for name, text in {"typo": "def f(:", "crash": "1 / 0", "loop": "while True: pass"}.items():
            Path(folder, f"{name}.py").write_text(text)
        start, command = time.monotonic(), [sys.executable, "-m", "rl_mind", "check", folder]
        marks = json.loads(subprocess.run([*command, "--json"], stdout=subprocess.PIPE).stdout)
    return (
        f"A class of {len(marks)} took {time.monotonic() - start:.0f} seconds to mark. It had 27 "
        "of these scripts, drawn at random, with a syntax error, a crash and an endless loop."
    )


def examples_text(seed):
    """Each in a process of its own, with the time that it takes to start."""
    seconds = {}
    for name in EXAMPLES:
        file = Path(examples.__file__).with_name(f"{name}.py")
        command = [sys.executable, "-m", "rl_mind", "check", file, "--seed", str(seed)]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(command, capture_output=True, text=True)
        seconds[name] = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        assert done.stdout.startswith("Passed"), f"{name}: {done.stdout}{done.stderr}"
    return (
        f"| Example | {' | '.join(f'`{name}`' for name in seconds)} |\n"
        f"|---|{'--:|' * len(seconds)}\n"
        f"| CPU seconds | {' | '.join(f'{x:.0f}' for x in seconds.values())} |\n\n"
        f"The machine was: {machine()}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["scripts", "class", "bugs", "right", "examples"]
    )
    parser.add_argument("--programs", choices=["held_out", "tuning"], default="held_out")
    parser.add_argument("--seed", type=int, default=100, help="the first one")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--publish", action="store_true", help=f"write into {PAGE.name}")
    args = parser.parse_args()
    bugs, right, first = planted_bugs(args.programs), right_programs(args.programs), args.seed
    parts = {
        "scripts": lambda: scripts_text(first, args.jobs),
        "class": lambda: class_text(first),
        "bugs": lambda: bugs_text(run_all(bugs, range(first, first + 2), args.jobs)),
        "right": lambda: right_text(run_all(right, range(first, first + 8), args.jobs)),
        "examples": lambda: examples_text(first),
    }
    for part in args.parts:
        print(text := parts[part](), end="\n\n", flush=True)
        if args.publish:
            publish(PAGE, text, part)


if __name__ == "__main__":
    main()

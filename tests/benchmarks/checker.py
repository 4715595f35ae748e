"""How often `rl_mind.check` is right: `hatch run bench:checker`. It takes about half an hour.

The programs under `programs/tuning` set the checker's tolerances. Those under `programs/held_out`
are for this table alone: do not tune on them.
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
from collections import Counter
from pathlib import Path

from rl_mind import examples
from rl_mind.check import check
from tests.benchmarks.planted import EXPECTED, planted_bugs, right_programs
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
        row.update(planted=1, flagged=bool(name), named=bool(name) and name == wanted)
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
    parser.add_argument("parts", nargs="*", default=["bugs", "right", "examples"])
    parser.add_argument("--programs", choices=["held_out", "tuning"], default="held_out")
    parser.add_argument("--seed", type=int, default=100, help="the first one")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--publish", action="store_true", help=f"write into {PAGE.name}")
    args = parser.parse_args()
    bugs, right, first = planted_bugs(args.programs), right_programs(args.programs), args.seed
    parts = {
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

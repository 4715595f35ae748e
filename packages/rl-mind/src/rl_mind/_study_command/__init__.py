"""`rl-mind sweep` and `rl-mind compare`: their flags, and what they print."""

import argparse
import contextlib
import itertools
import math
import re
import shlex
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

_MOST_IN_A_STACK = 10


def sweep_command(args: list[str], examples: Collection[str]) -> None:
    words = list(itertools.takewhile(lambda word: not word.startswith("-"), args))
    parser = _sweep_parser(examples)
    chosen, flags = parser.parse_known_args(args[len(words) :])
    if not words:
        parser.error("name the examples or the files first, as in: rl-mind sweep sac my_sac.py")
    if len(chosen.seeds) > 1 and chosen.seed is not None:
        parser.error("--seed has no effect when --seeds lists the seeds")
    first = chosen.seed or 0
    seeds = chosen.seeds if len(chosen.seeds) > 1 else range(first, first + chosen.seeds[0])
    if not 0 < len(seeds) <= 100_000:
        parser.error(f"--seeds must be a count such as 5, or a list, not {chosen.seeds[0]}")
    if chosen.jobs == 0 or (chosen.stack is not None and chosen.stack < 1):
        parser.error("--jobs and --stack must be 1 or more")
    if chosen.out.is_file() or (chosen.out / "config.json").exists():
        parser.error(f"--out {chosen.out} is a file or a single run. Give the study its own folder")

    with _messages():
        stack, failures = _train(chosen, words, flags, seeds, examples)
        # A seed's numbers depend on its stack, whose default depends on the machine.
        _note(chosen.out, [*args, *["--stack", str(stack)] * (chosen.stack is None)])
        _report([chosen.out], chosen.out)
    if failures:
        alone = " One seed can fail its whole stack, so --stack 1 may save the others." * (
            stack > 1
        )
        sys.exit(f"Failed runs: {failures}. The same command tries them again.{alone}")


def _train(
    chosen: argparse.Namespace,
    words: list[str],
    flags: list[str],
    seeds: Sequence[int],
    examples: Collection[str],
) -> tuple[int, int]:
    """Do the missing runs. Return the size of the stacks, and how many runs failed."""
    from rl_mind._common import require
    from rl_mind.experiment import sweep
    from rl_mind.sweeps._job import hidden_progress_bars

    from ._earlier import named, note_failures, settle_code
    from ._programs import load_programs
    from ._settings import configs_of

    planned = list(configs_of(load_programs(words, examples), flags, chosen.vary))
    tasks = {x.program: (getattr(x.config, "env", ""), x.config.steps) for x in planned}
    if len(set(tasks.values())) > 1:
        apart = "; ".join(f"{x} has {steps:,} steps of {env}" for x, (env, steps) in tasks.items())
        print(f"To compare them in one table, give --env and --steps: {apart}.", file=sys.stderr)
    cores = require("joblib", "A sweep").cpu_count() if chosen.jobs < 0 else chosen.jobs
    stacks = max(math.ceil(cores / len(planned)), math.ceil(len(seeds) / _MOST_IN_A_STACK))
    stack = math.ceil(len(seeds) / stacks) if chosen.stack is None else chosen.stack
    settle_code(chosen.out, planned, chosen.on_code_change)
    by_name = named(chosen.out, planned)
    bar = hidden_progress_bars() if chosen.quiet else contextlib.nullcontext()
    with warnings.catch_warnings(), bar:
        warnings.filterwarnings("ignore", r"\d+ of \d+ runs failed")  # The table says so.
        failures = sweep(
            {name: each.train for name, each in by_name.items()},
            {name: each.config for name, each in by_name.items()},
            seeds,
            chosen.out,
            n_jobs=chosen.jobs,
            backend=chosen.backend,
            stack=stack,
            on_code_change=chosen.on_code_change,
        ).failures
    note_failures(chosen.out, {failure.name: by_name[failure.name] for failure in failures})
    return stack, len(failures)


def compare_command(args: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rl-mind compare",
        description="Group runs by their code and settings, print a table, and write summary.csv, "
        "curves.png and report.html. None of their code is run.",
    )
    add = parser.add_argument
    add(
        "folders",
        nargs="+",
        type=Path,
        metavar="FOLDER",
        help="a run, a study, or a folder of them",
    )
    add("--out", type=Path, default=Path("report"), help="where to write (default: report)")
    chosen = parser.parse_args(args)
    # A shell's `outputs/*` also names the files beside the runs.
    folders = [path for path in chosen.folders if not path.is_file()] or chosen.folders
    with _messages():
        _report(folders, chosen.out)


def _sweep_parser(examples: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "rl-mind sweep",
        usage="%(prog)s PROGRAM [PROGRAM ...] [options] [the programs' own flags]",
        description="Train each program with each setting and seed, and write a report. The same "
        "command later runs only what is missing. A program is a file such as my_sac.py, or one "
        f"of: {', '.join(examples)}.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "--vary",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=A,B",
        help="a setting and its values, as in lr=1e-3,3e-3 or hidden=64x64,256x256; with several, "
        "every combination is run",
    )
    add(
        "--seeds",
        type=int,
        nargs="+",
        default=[5],
        metavar="N",
        help="how many (default: 5), or a list",
    )
    add("--seed", type=int, help="the first seed (default: 0)")
    add("--out", type=Path, default=Path("study"), help="the study's folder (default: study)")
    add(
        "--jobs",
        type=int,
        default=-1,
        metavar="N",
        help="how many processes (default: one per core)",
    )
    add("--stack", type=int, metavar="N", help="the most seeds to train at once in each process")
    add("--backend", choices=["processes", "ray"], default="processes")
    add(
        "--on-code-change",
        choices=["refuse", "rerun", "keep"],
        default="refuse",
        help="what becomes of finished runs whose code has since been edited (default: refuse)",
    )
    add("--quiet", action="store_true", help="show no progress bar")
    add("--resume", action="store_true", help=argparse.SUPPRESS)  # It always does.
    return parser


def _note(out: Path, args: Sequence[str]) -> None:
    from rl_mind.runs._folder import write
    from rl_mind.studies._finding import COMMANDS

    path, command = out / COMMANDS, shlex.join(["rl-mind", "sweep", *args])
    lines = path.read_text("utf-8-sig", "replace").splitlines() if path.exists() else []
    text = "".join(f"{line}\n" for line in dict.fromkeys([*lines, command]))
    write(path, text.encode(errors="backslashreplace"))


def _report(folders: list[Path], out: Path) -> None:
    from rl_mind._common._terminal import print_text
    from rl_mind.experiment import report

    print_text(report(folders, out))
    print(
        f"The report is {out / 'report.html'}, beside summary.csv and curves.png.", file=sys.stderr
    )


@contextlib.contextmanager
def _messages() -> Iterator[None]:
    """End the process with a refusal in the words of the command line."""
    from rl_mind.experiment import errors_as_messages

    with errors_as_messages():
        try:
            yield
        except (ValueError, FileNotFoundError, ImportError) as error:
            text = " ".join([str(error), *getattr(error, "__notes__", ())])
            text = re.sub(r'on_code_change="(\w+)"', r"--on-code-change \1", text)
            text = re.sub(r"another (name or )?directory", "another --out", text)
            sys.exit(f"error: {text.replace('n_jobs', '--jobs')}")

"""Training every config with every seed."""

import contextlib
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, TypeVar, get_args

from rl_mind._common import checked_seed, is_integer, require
from rl_mind._common._content import digests
from rl_mind._common.code._record import CodeRecord, changes, edited_since_import, record_of
from rl_mind.stats._scores import RunLike

from ._claims import claimed
from ._configs import Description, describe
from ._job import Job, Outcome
from ._local import LocalWorker
from ._planning import plan
from ._ray import ray_workers
from ._results import Failure, Results
from ._store import ConfigFolder, Stored
from ._workers import run_on

ConfigT = TypeVar("ConfigT")
OnCodeChange = Literal["refuse", "rerun", "keep"]


class HasMembers(Protocol):
    """The evaluator of a stack."""

    @property
    def members(self) -> Sequence[RunLike]: ...


Returned: TypeAlias = "RunLike | HasMembers | Sequence[RunLike]"
Train: TypeAlias = Callable[[ConfigT, Any], Returned] | Callable[[ConfigT], HasMembers]


def sweep(
    train: "Train[ConfigT] | Mapping[str, Train[Any]]",
    configs: Mapping[str, ConfigT],
    seeds: Iterable[SupportsIndex],
    directory: str | os.PathLike[str],
    *,
    n_jobs: SupportsIndex = -1,
    backend: Literal["processes", "ray"] = "processes",
    stack: SupportsIndex | None = None,
    on_code_change: OnCodeChange = "refuse",
) -> Results:
    """Call `train(config, seed)` for each config and seed whose result is not yet stored.

    Each run starts from `seed_everything(seed)` with one torch thread, so its result does not
    depend on `n_jobs` or `backend`, and is stored as it ends. A run that fails has its traceback
    printed and kept in the results' `failures`; the others go on.

    Args:
        train: Returns an `Evaluator` or its history. It may be defined in a notebook. It may also
            take only a `RunConfig` and return `run.finish()`, as an example's does: each run then
            has a run folder under `directory`, and resumes from it. To compare several functions,
            give them under the names of their configs.
        configs: Dataclasses or dicts, by name.
        seeds: Distinct integers, such as `range(10)`.
        directory: Where the results are stored. Workers use it only for run folders.
        n_jobs: How many runs or stacks go at once; -1 for one per core, -2 for all cores but one.
            With 1 and local processes, the runs are made in the calling process.
        backend: `"processes"` for this machine, or `"ray"` for a Ray cluster.
        stack: The most seeds to train in one call. A config's missing seeds are cut, in order,
            into tuples, and `train(config, seeds)` returns one run per seed: in a list, or as the
            `members` of an object. It starts from `seed_everything(seeds[0])`.
        on_code_change: What becomes of stored runs that other code made. With `"rerun"` they are
            moved into a sub-folder and trained again, and with `"keep"` they count as done.

    Returns:
        For each name, its finished runs in the order of `seeds`.

    Raises:
        ValueError: `directory` holds runs of a different config or other code under one of the
            names, or a sweep that is running there has one. Nothing has been run or stored then.
        LeakError: The seeds of a stack influence each other.
        TypeError: A config holds something whose content cannot be compared.
        OSError: The system has no room for `n_jobs` processes. No finished run is lost.
    """
    trains = _checked_trains(train, configs)
    _check_options(n_jobs, backend, stack, on_code_change)
    seed_list = _checked_seeds(seeds)
    described = {name: describe(config, name) for name, config in configs.items()}
    folders = {name: ConfigFolder.of(Path(directory), name) for name in configs}
    stored = {name: folder.runs(described[name]) for name, folder in folders.items()}
    for name, folder in folders.items():
        _warn_of_summaries(folder, stored[name], described[name])
    code = {name: record_of(trains[name], config) for name, config in configs.items()}
    stale = {
        name: stale_seeds(folders[name], stored[name], code[name], on_code_change) for name in code
    }
    jobs: list[Job] = []
    outdated: dict[str, list[Path]] = {}
    for name, config in configs.items():
        missing = tuple(x for x in seed_list if x not in stored[name] or x in stale[name])
        record = {} if on_code_change == "keep" else code[name]
        whole = Job(trains[name], name, config, missing, stack is not None, code=record)
        parts, outdated[name] = plan(whole, folders[name], int(stack or 1), stale[name])
        jobs += parts
    # Seed by seed, so that a sweep stopped early can already compare its configs.
    jobs.sort(key=lambda job: min(seed_list.index(x) for x in job.seeds if x in seed_list))

    failures: list[Failure] = []
    done = sum(x in stored[name] and x not in stale[name] for name in configs for x in seed_list)
    total = done + sum(len(job.seeds) for job in jobs)
    if jobs:
        if n_jobs == 1 and backend == "processes":
            _check_imports({job.name: job for job in jobs}.values())
        with claimed(Path(directory), described):
            for name, folder in folders.items():
                folder.runs(described[name])  # A rival may have ended just before the claim.
                folder.set_aside(stale[name], outdated[name])
            for job in jobs:
                folders[job.name].folder.mkdir(exist_ok=True)
            with contextlib.closing(_outcomes(jobs, int(n_jobs), backend)) as outcomes:
                failures = _store(outcomes, folders, described, code, done, total)
        stored = {name: folder.runs(described[name]) for name, folder in folders.items()}

    if failures:
        failures.sort(key=lambda failure: (failure.name, failure.seed))
        listed = ", ".join(f"{failure.name!r} seed {failure.seed}" for failure in failures)
        warnings.warn(
            f"{len(failures)} of {total} runs failed and are missing from the results: {listed}. "
            "See the results' `failures`; the same call tries them again.",
            stacklevel=2,
        )
    runs = {name: [stored[name][s].run for s in seed_list if s in stored[name]] for name in stored}
    return Results(runs, failures)


def stale_seeds(
    folder: ConfigFolder, runs: Mapping[int, Stored], code: CodeRecord, choice: OnCodeChange
) -> list[int]:
    """Return the seeds to train again because their code has changed, or refuse."""
    if choice == "keep":
        return []
    found = {seed: changes(x.code, code) for seed, x in runs.items() if isinstance(x.code, dict)}
    changed = {seed: parts for seed, parts in found.items() if parts}
    if changed and choice == "refuse":
        parts = list(dict.fromkeys(part for each in changed.values() for part in each))
        raise ValueError(
            f"The code has changed since seeds {list(changed)} of {folder.name!r} were stored in "
            f"{folder.folder} ({', '.join(parts[:5])}{', ...' * (len(parts) > 5)}). To run them "
            'again, pass on_code_change="rerun" or another directory. If the change cannot affect '
            'their results, keep them with on_code_change="keep".'
        )
    return list(changed)


def _check_imports(jobs: Iterable[Job]) -> None:
    for job in jobs:
        if edited := edited_since_import(job.train, job.config):
            raise ValueError(
                f"{', '.join(edited)} has been edited since this process imported it, so the runs "
                "would use the old code. Restart the process, or use importlib.reload."
            )


def _without_state(code: CodeRecord, job: Job) -> CodeRecord:
    """Leave out the variables that runs themselves change, such as a count of calls."""
    now = record_of(job.train, job.config)
    return {x: old for x, old in code.items() if x.endswith(".py") or now.get(x) == old}


def _warn_of_summaries(folder: ConfigFolder, runs: Mapping[int, Stored], new: Description) -> None:
    seeds = [seed for seed, stored in runs.items() if stored.described.config_content is None]
    if seeds and (unseen := digests(new.config_content)):
        warnings.warn(
            f"Seeds {seeds} of {folder.name!r} were stored with only a summary of "
            f"{', '.join(unseen)}, so a change there cannot be seen. They count as done. If the "
            f"config may have changed, give it another name, or delete {folder.folder}.",
            stacklevel=3,
        )


def _store(
    outcomes: Iterable[tuple[Job, Outcome]],
    folders: Mapping[str, ConfigFolder],
    described: Mapping[str, Description],
    code: Mapping[str, CodeRecord],
    done: int,
    total: int,
) -> list[Failure]:
    """Store each outcome as it comes, under a progress bar, and return the failures."""
    failures = []
    tqdm = require("tqdm.auto", "A sweep").tqdm
    with tqdm(total=total, initial=done, desc="sweep", unit="run", smoothing=0) as bar:
        for job, outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
            if isinstance(outcome, str):
                for seed in job.seeds:
                    folders[job.name].store_failure(seed, outcome)
                    failures.append(Failure(job.name, seed, outcome))
                which = f"seeds {list(job.seeds)}" if job.stacked else f"seed {job.seeds[0]}"
                bar.write(f"{job.name!r}, {which}, failed:\n{outcome}", file=sys.stderr)
                bar.set_postfix(failed=len(failures))
            else:
                record = _without_state(code[job.name], job)
                for seed, run in zip(job.seeds, outcome, strict=True):
                    folders[job.name].store(seed, described[job.name], run | {"code": record})
            bar.update(len(job.seeds))
    return failures


def _outcomes(
    jobs: Sequence[Job], n_jobs: int, backend: str
) -> Generator[tuple[Job, Outcome], None, None]:
    if backend == "ray":
        # With a negative count, all are queued, and the cluster takes what it has room for.
        with ray_workers(len(jobs) if n_jobs < 0 else min(n_jobs, len(jobs))) as workers:
            yield from run_on(workers, jobs)
    elif n_jobs == 1:
        yield from ((job, job.execute()) for job in jobs)
    else:
        if n_jobs < 0:
            n_jobs = max(1, require("joblib", "A sweep").cpu_count() + 1 + n_jobs)
        yield from run_on([LocalWorker() for _ in range(min(n_jobs, len(jobs)))], jobs)


def _checked_trains(train: Any, configs: object) -> Mapping[str, Callable[..., object]]:
    if not all(map(callable, train.values() if isinstance(train, Mapping) else [train])):
        raise TypeError(f"train must be a function of (config, seed), got {train!r}.")
    if not isinstance(configs, Mapping) or not all(isinstance(n, str) and n for n in configs):
        raise TypeError(f"configs must map names to configs, like {{'td3': config}}: {configs!r}.")
    if not configs:
        raise ValueError("configs is empty. Give at least one, like {'td3': config}.")
    if len({name.casefold() for name in configs}) < len(configs):
        raise ValueError(
            f"configs has names that differ only by case, and would share a folder on some file "
            f"systems: {list(configs)}. Rename one."
        )
    trains = train if isinstance(train, Mapping) else dict.fromkeys(configs, train)
    if missing := [name for name in configs if name not in trains]:
        raise ValueError(f"train has no function for the config {missing[0]!r}: {list(trains)}.")
    return trains


def _check_options(n_jobs: object, backend: object, stack: object, on_code_change: object) -> None:
    if not is_integer(n_jobs) or int(n_jobs) == 0:
        raise ValueError(f"n_jobs must be a positive integer, or -1 for all cores, got {n_jobs!r}.")
    if backend not in ("processes", "ray"):
        raise ValueError(f"backend must be 'processes' or 'ray', got {backend!r}.")
    if stack is not None and not (is_integer(stack) and int(stack) > 0):
        raise ValueError(
            f"stack must be the most seeds to train in one call, such as 8, or None, got {stack!r}."
        )
    if on_code_change not in (choices := get_args(OnCodeChange)):
        raise ValueError(f"on_code_change must be one of {choices}, got {on_code_change!r}.")


def _checked_seeds(seeds: Iterable[SupportsIndex]) -> list[int]:
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds must be several integers, got {seeds!r}. Try range({seeds!r}).")
    checked = [checked_seed(seed, "each of seeds") for seed in seeds]
    if not checked:
        raise ValueError("seeds is empty. Give at least one, like range(5).")
    if repeated := [seed for seed, count in Counter(checked).items() if count > 1]:
        raise ValueError(f"seeds repeats {repeated}, which would count one run twice.")
    return checked

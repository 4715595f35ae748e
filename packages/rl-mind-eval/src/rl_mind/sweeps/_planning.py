"""Cutting the missing seeds of a config into calls of `train`."""

import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from rl_mind._common.code._remembered import leak_check_key
from rl_mind.runs._config import StackConfig, seeds_in

from ._configs import describe
from ._job import Job
from ._run_folders import begun_in, folder_for, has_other_code, has_settings, takes_only_a_config
from ._store import ConfigFolder


def plan(
    whole: Job, store: ConfigFolder, size: int, stale: Collection[int]
) -> tuple[list[Job], list[Path]]:
    """The jobs for the seeds of `whole`, and the run folders in `store` to set aside first.

    A seed's numbers depend on its stack, so the cut takes no account of the workers.
    """
    has_folders = takes_only_a_config(whole.train, whole.config, whole.name)
    jobs, outdated, missing, parent = [], [], list(whole.seeds), store.folder
    if has_folders and not isinstance(whole.config, StackConfig):
        size = 1
    for folder, settings in begun_in(parent).items() if has_folders and (missing or stale) else ():
        seeds = seeds_in(settings)
        if set(seeds) & set(stale):
            outdated.append(folder)
        elif set(seeds) & set(missing):
            is_same = has_settings(settings, whole.config)
            is_same = is_same and not has_other_code(folder, whole.code or {})
            if len(seeds) > size and seeds[0] in store.failures():  # It is tried in smaller stacks.
                outdated.append(folder)
            elif is_same:
                jobs.append(replace(whole, seeds=seeds, stacked=True, folder=folder))
                missing = [seed for seed in missing if seed not in seeds]
            else:
                print(f"Other code or settings began {folder}. It is set aside.", file=sys.stderr)
                outdated.append(folder)
    for start in range(0, len(missing), size):
        seeds = tuple(missing[start : start + size])
        job = replace(whole, seeds=seeds)
        jobs.append(replace(job, folder=folder_for(parent, seeds)) if has_folders else job)
    if any(len(job.seeds) > 1 for job in jobs):
        key = leak_check_key(whole.train, whole.config, describe(whole.config, whole.name))
        jobs = [replace(job, leak_check=key) for job in jobs]
    return jobs, outdated

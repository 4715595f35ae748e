"""Naming each group by what sets it apart, and ranking the groups of each task."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from rl_mind.sweeps._results import Run

from ._finding import Found, Group

MOST_IN_A_NAME = 3
_ENVIRONMENT = ("env", "env_id", "env_name", "env_kwargs")


def ranked_by_task(found: Found) -> dict[str, list[Group]]:
    """The groups that have runs, named, and best first. Test episodes take no part in that."""
    groups = list(found.by_key.values())
    _tell_programs_apart(groups)
    tasks: dict[str, list[Group]] = defaultdict(list)
    everyone = programs_of(groups)
    for group in groups:
        group.task, group.colour = _task(group), everyone.index(group.program)
        tasks[group.task].append(group)
    for rivals in tasks.values():
        programs = [[x.settings for x in rivals if x.program == y] for y in programs_of(rivals)]
        varied = dict.fromkeys(name for each in programs for name in differing(each))
        everywhere = [x for x in differing([y.settings for y in rivals]) if x not in varied]
        apart = [x for x in everywhere if all(x in y.settings for y in rivals)]
        for group in rivals:
            group.apart = {name: group.settings[name] for name in apart}
            group.varied = {x: text_of(group.settings[x]) for x in varied if x in group.settings}
            shown = group.varied | (group.apart if len(apart) <= MOST_IN_A_NAME else {})
            group.name = ", ".join(filter(None, [group.program, listed(shown)]))
            group.name += f" ({group.task})" if len(tasks) > 1 else ""
            group.runs = {x: replace(y, name=group.name) for x, y in sorted(group.runs.items())}
            failures = [replace(x, name=group.name) for x in group.failures]
            group.failures = [x for x in failures if x.seed not in group.runs]
            found.failures += [] if group.runs else group.failures
    ranked = {
        x: sorted((g for g in y if g.runs), key=_rank, reverse=True) for x, y in tasks.items()
    }
    return {task: ranked[task] for task in sorted(ranked) if ranked[task]}


def best_evaluation(run: Run) -> float:
    """That of the actor which is tested. It is partly luck, so it serves only to choose."""
    kept = [result for result in run.history if result.is_best][-1:]
    return max(result.mean for result in kept or run.history)


def programs_of(groups: Iterable[Group]) -> list[str]:
    return sorted({group.program for group in groups})


def differing(settings: list[dict[str, Any]]) -> list[str]:
    """The names of the settings that are not the same in all."""
    names = dict.fromkeys(name for each in settings for name in each)
    return [x for x in names if any(each.get(x) != settings[0].get(x) for each in settings)]


def listed(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={text_of(value)}" for name, value in settings.items())


def text_of(value: object) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(text_of, value))})"
    if isinstance(value, dict):
        return f"({listed(value)})"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _rank(group: Group) -> tuple[bool, float, float]:
    """Failed seeds would flatter a group, so it comes last. Of equals, the quicker is better."""
    runs = group.runs.values()
    curve = statistics.fmean(result.mean for run in runs for result in run.history)
    return not group.failures, statistics.fmean(map(best_evaluation, runs)), curve


def _tell_programs_apart(groups: list[Group]) -> None:
    codes: dict[str, list[str]] = defaultdict(list)
    for group in groups:
        if group.code not in (known := codes[group.program]):
            known.append(group.code)
        if place := known.index(group.code):
            group.program += f" #{place + 1}"


def _task(group: Group) -> str:
    steps = group.settings.get("steps")
    budget = f"{steps:,.0f} steps" if isinstance(steps, int | float) else ""
    if not budget and group.runs:  # The runs of one budget may end a little apart.
        end = statistics.median(run.history[-1].step for run in group.runs.values())
        budget = f"about {float(f'{end:.1g}'):,.0f} steps"
    environment = " ".join(text_of(x) for x in map(group.settings.get, _ENVIRONMENT) if x)
    return ", ".join(filter(None, [environment, budget]))

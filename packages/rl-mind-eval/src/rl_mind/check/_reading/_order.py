"""The runs in which targets are read: first for the rewards in them, then for the values."""

from dataclasses import dataclass, field

import numpy as np

from .._body import Body
from .._findings import finding
from .._inside import Watch
from .._report import Finding
from .._trial import Numbers, Program, Trial
from . import _ends as ends
from ._reader import Head, Reader
from ._rewards import (
    MOST_ROWS,
    SURE,
    Answer,
    Rewards,
    exploration_trend,
    judge_rewards,
    plant_names,
    spread_at,
)

_REWARDS = "The critic's targets hold each step's own reward, and no earlier one."
_WEIGHTS = "The policy is pushed towards the actions that pay."
_ENDS = {
    ends.TERMINATES: "Nothing is bootstrapped after a termination.",
    ends.CUT: "At a time limit, the final observation is valued.",
}
_UNREAD = {ends.TERMINATES: "Terminations", ends.CUT: "Time limits"}


@dataclass
class Reading:
    """What the targets showed.

    Attributes:
        is_led: Whether the policy is pushed towards what pays.
        has_own_rewards: Whether the program learns from rewards that are not the environment's.
        is_whole: Whether the critic's targets were read in full.
    """

    findings: list[Finding] = field(default_factory=list)
    right: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    is_led: bool = False
    has_own_rewards: bool = False
    is_whole: bool = False


def read_targets(program: Program, watch: Watch, seed: int) -> Reading:
    """All runs have one seed, so that a head is known again by its first weights."""
    steps = watch.rounds[0].steps + 2 * MOST_ROWS
    trial, reader, answer = _run_rewards(program, watch, seed, steps)
    reading = Reading(is_led=answer.is_led, right=[_REWARDS] * bool(answer.critics))
    if _is_greedy(reader, answer, watch) and exploration_trend(trial) > SURE:
        answer.bug = answer.bug or finding("wrong-exploration read")
    if answer.suspicion and not answer.bug:
        muted = Reader(plant_names)
        until = trial.taken, trial.updates.total
        program.run(
            Rewards,
            seed,
            steps,
            muted,
            lambda x: (x.taken, x.updates.total) >= until,
            is_muted=True,
        )
        is_own = spread_at(muted, answer.suspect) > spread_at(reader, answer.suspect) / 2
        answer.bug = None if is_own else answer.suspicion
        reading.has_own_rewards = is_own and not answer.critics
    if answer.bug:
        return Reading([answer.bug])
    reading.right += [_WEIGHTS] * answer.is_led
    body = trial.setting.body
    if answer.critics or (not body.discrete and ends.is_wide(*body.bounds).any()):
        _read_ends(reading, program, watch, seed, trial, reader, answer)
    if not answer.critics:
        reading.unchecked.append(
            "Values, terminations and time limits, since no critic was seen to learn from the "
            "rewards. A distributional critic or an ensemble in one layer cannot be read."
        )
    return reading


def _run_rewards(
    program: Program, watch: Watch, seed: int, steps: int
) -> tuple[Trial, Reader, Answer]:
    reader = Reader(plant_names)

    def enough(trial: Trial) -> bool:
        if trial.taken >= steps:
            return True
        answer, updates = judge_rewards(trial, reader), trial.updates.total
        if answer.bug or answer.suspicion:
            return True
        if _is_greedy(reader, answer, watch) and 1.5 < exploration_trend(trial) <= SURE:
            return False
        if answer.is_open:
            return (updates > 200 and not reader.scores()) or min(trial.taken, updates) > MOST_ROWS
        # The policy's updates may come before the critic's.
        return bool(answer.critics) or trial.taken > trial.warm_up

    trial = program.run(Rewards, seed, steps, reader, enough)
    if program.draws_out(trial):
        return _run_rewards(program, watch, seed, steps)
    return trial, reader, judge_rewards(trial, reader)


def _is_greedy(reader: Reader, answer: Answer, watch: Watch) -> bool:
    """Whether the program acts on a value for each action."""
    names = {name for regression in answer.critics for name in regression.heads}
    has_values = any(len(x) > 1 and head.name in names for x, head in reader.heads.items())
    return has_values and not watch.draws_actions


def _read_ends(
    reading: Reading,
    program: Program,
    watch: Watch,
    seed: int,
    before: Trial,
    known: Reader,
    answer: Answer,
) -> None:
    body, critics = before.setting.body, answer.critics
    regressed = {name for regression in known.regressions() for name in regression.heads}
    actors = {x.name for x in known.heads.values() if x.acts or x.learns} - regressed
    names = {head.name for head in known.heads.values()}

    def plant(head: Head, width: int, body: Body) -> Numbers | None:
        if head.name in actors:
            return None if body.discrete else ends.planted_actions(width)
        return ends.planted_values(width) if critics and head.name in names else None

    def targets() -> dict[int, Numbers]:
        rows = [row for x, rows in reader.targets.items() if x in critics for row in rows]
        states, numbers = np.array(rows).reshape(-1, 2).T
        return {int(x): numbers[states == x] / ends.UNIT for x in np.unique(states)}

    def enough(trial: Trial) -> bool:
        is_cut = any(isinstance(x, ends.Ends) and x.cuts for x in trial.setting.envs)
        updates_when_cut[0] = updates_when_cut[0] if is_cut else trial.updates.total
        if trial.taken >= steps or trial.updates.total > updates_when_cut[0] + 600:
            return True
        if not body.discrete and 0 < len(trial.setting.choices) < 200:
            return False
        if not critics:
            return trial.taken > trial.warm_up or len(trial.setting.choices) >= 200
        read = targets()
        has_all = all(len(read.get(x, ())) >= 2 for x in ends.wanted_states(trial))
        return has_all and len(read[ends.MIDDLE]) >= 200

    reader, updates_when_cut = Reader(plant), [0]
    steps = (
        watch.rounds[0].steps + 4096 + 2 * min(body.limit or 500, 2000) * len(before.setting.envs)
    )
    trial = program.run(ends.Ends, seed, steps, reader, enough)
    if trial.failure:  # It is the program's own only if it also comes with nothing planted.
        until = trial.taken + 64
        plain = program.run(ends.Ends, seed, steps, None, lambda x: x.taken > until).failure
        if plain and plain.name != "not-finite":
            reading.findings.append(plain)
            return
    if not body.discrete and (short := ends.wrong_reach(trial)):
        reading.findings.append(short)
    if not critics:
        return
    read = targets()
    if reader.is_lost or len(read.get(ends.MIDDLE, ())) < 8 or ends.FIRST not in read:
        reading.unchecked.append("Terminations and time limits, whose targets could not be read.")
        return
    regression, credit = next(iter(critics.items()))
    is_one_step = abs(credit.next) + 3 * credit.error < credit.own / 10
    # Whole-episode returns rightly hold no value. Standardised ones hide it.
    has_target = any(not (x.acts or x.learns) for x in known.heads.values())
    is_in_units = abs(np.median(read[ends.FIRST])) > ends.ZERO
    must_bootstrap = has_target or (is_in_units and is_one_step)
    place, middle = regression.place, read[ends.MIDDLE]
    found = ends.judge_ends(read, place, trial, must_bootstrap)
    bootstraps = middle.max() > ends.ZERO or (ends.CUT in read and read[ends.CUT].max() > ends.ZERO)
    if bootstraps and not found:
        discount = np.median(middle if is_one_step else read.get(ends.CUT, [np.nan]))
        found += filter(
            None, [ends.wrong_discount(float(discount), known.discounts or (), is_one_step, place)]
        )
        if _is_greedy(known, answer, watch) and np.median(middle) > ends.ZERO:
            found += filter(None, [ends.wrong_choice(middle, body.width, place)])
    reading.findings += found
    if not bootstraps:
        reading.unchecked.append(
            "Time limits and the discount, since the targets are whole-episode or standardised "
            "returns, which hold no value."
        )
        return
    is_cut = any(isinstance(x, ends.Ends) and x.cuts for x in trial.setting.envs)
    seen = {x for x in _ENDS if x in read and (is_cut or x != ends.CUT)}
    reading.right += [_ENDS[x] for x in _ENDS if x in seen]
    for state in sorted(set(_ENDS) - seen):
        is_posed = state in ends.wanted_states(trial)
        why = "no such step was learned from" if is_posed else "the program's episodes have none"
        reading.unchecked.append(f"{_UNREAD[state]}, since {why}.")
    reading.is_whole = len(seen) == len(_ENDS)

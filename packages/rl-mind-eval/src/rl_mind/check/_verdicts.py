"""From one trial's answers to a suspicion, and from a suspicion to a finding."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ._findings import finding
from ._report import Finding


@dataclass(frozen=True)
class Suspicion:
    """What one trial suggests. A slow or unlucky run can suggest much, so it must come again.

    Attributes:
        key: The finding that it would be, or None if the answers are wrong in no known way.
        facts: For the finding's text. `answers` says what came, in words.
        runs: In how many of the latest trials it must come. One between them may differ.
        errors: How far some answers are off. One must stay off, in one direction, in all those
            trials. A learner that is on its way passes through wrong answers, but moves on.
        drift: How much that error may shrink.
    """

    key: str | None
    facts: dict[str, object] = field(default_factory=dict)
    runs: int = 2
    errors: dict[str, float] = field(default_factory=dict)
    drift: float = 0.1


def runs_for_nothing(updates: int) -> int:
    """In how many trials a program must learn nothing at all, given its updates in the last."""
    return 3 if updates >= 3000 else 4


def confirmed(suspicions: Sequence[Suspicion]) -> Finding | None:
    """The last of `suspicions` as a finding, if those before it bear it out."""
    last = suspicions[-1]
    recent = [each for each in suspicions[-last.runs - 1 :] if each.key == last.key][-last.runs :]
    if last.key is None or len(recent) < last.runs:
        return None
    for answer, error in last.errors.items():
        before = [each.errors.get(answer, 0) for each in recent]
        if all(x * error > 0 for x in before) and abs(before[0]) - abs(error) <= last.drift:
            return finding(last.key, **last.facts)
    return None if last.errors else finding(last.key, **last.facts)

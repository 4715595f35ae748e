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
        runs: In how many trials in a row it must come. Each is twice as long as the one before.
        reading: A number that must then have stopped moving, since a learner that is on its way
            can pass through a wrong answer.
        drift: How far that number may still move.
    """

    key: str | None
    facts: dict[str, object] = field(default_factory=dict)
    runs: int = 2
    reading: float = 0.0
    drift: float = 0.1


def runs_for_nothing(updates: int) -> int:
    """In how many trials a program must learn nothing at all, given its updates in the last."""
    return 3 if updates >= 3000 else 4


def confirmed(suspicions: Sequence[Suspicion]) -> Finding | None:
    """The last of `suspicions` as a finding, if those before it bear it out."""
    last = suspicions[-1]
    recent = suspicions[-last.runs :]
    if last.key is None or [each.key for each in recent] != [last.key] * last.runs:
        return None
    readings = [each.reading for each in recent]
    return finding(last.key, **last.facts) if max(readings) - min(readings) <= last.drift else None

"""What the two tasks that are read share."""

from typing import ClassVar

from .._body import Body, Vector
from .._probe import Probe, Step


class Walk(Probe):
    """Goes through at most eight states, whatever the actions are.

    Attributes:
        state: The one that it shows.
    """

    size: ClassVar[int] = 4

    def __init__(self, body: Body | None = None, **options: object) -> None:
        super().__init__(body)
        self.state = self._first = self._last = 0
        self._rows = self.body.all_rows

    def sights(self) -> dict[str, int | None]:
        """What the program may have seen before this step. None only counts the occasions."""
        if self.age == 1:
            sights = {"starts": None, "start": self.state, "last": self._last}
            return sights if self._last != self.state else {}
        return {"all": None, "current": self.state, "first": self._first}

    def _start(self, state: int) -> Vector:
        self._last, self.state, self._first = self.state, state, state
        row: Vector = self._rows[state]
        return row

    def _go(self, move: list[float], state: int, reward: float, *flags: bool) -> Step:
        if self.is_asked or (self.setting.choices and self.body.discrete):
            self.setting.choices.append((self.state, *move))
        self.state = state
        return Step(self._rows[state], reward, *flags)

"""Arrays that many environments can share."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

ScalarT = TypeVar("ScalarT", bound=np.generic)


def read_only(array: NDArray[ScalarT]) -> NDArray[ScalarT]:
    """Return a read-only view of `array`, which nothing else may go on to change."""
    array.flags.writeable = False
    return array.view()

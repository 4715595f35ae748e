"""Watching a program from inside, through torch's hooks."""

from ._observer import Call, distributions_shown, is_uniform, matrices, on_gradient, plain_name
from ._shapes import LOSSES
from ._updates import Updates
from ._watch import Watch

__all__ = [
    "LOSSES",
    "Call",
    "Updates",
    "Watch",
    "distributions_shown",
    "is_uniform",
    "matrices",
    "on_gradient",
    "plain_name",
]

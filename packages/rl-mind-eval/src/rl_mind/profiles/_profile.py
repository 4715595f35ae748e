"""The ladder of compute profiles."""

from rl_mind._common import require

require("cs_lab", "rl_mind.profiles")

import cs_lab  # noqa: E402


class Profile(cs_lab.Profile):  # type: ignore[misc]
    """How much work a notebook does: `FULL`, unless `NOTEBOOK_PROFILE` is `fast-test`.

    `Profile.pick(30_000, fast_test=600)` gives the value for the active profile.
    """

    FAST_TEST = 0
    FULL = 1

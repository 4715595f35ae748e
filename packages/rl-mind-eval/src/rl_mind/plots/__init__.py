"""Figures for a report. Each function draws on the Matplotlib axes given, and returns them."""

import sys

from ._figures import critic_bias, final_scores, learning_curves

# Where stored pickles look for these names.
sys.modules.update(
    {f"{__name__}.{x}": sys.modules[__name__] for x in ("_bias", "_curves", "_finals")}
)

__all__ = ["critic_bias", "final_scores", "learning_curves"]

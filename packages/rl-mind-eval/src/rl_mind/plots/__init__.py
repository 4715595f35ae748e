"""Figures for a report. Each function draws on the Matplotlib axes given, and returns them."""

from ._bias import critic_bias
from ._curves import learning_curves
from ._finals import final_scores

__all__ = ["critic_bias", "final_scores", "learning_curves"]

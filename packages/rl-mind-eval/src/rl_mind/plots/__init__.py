"""Figures for a report. Each function draws on the Matplotlib axes given, and returns them."""

from ._figures import critic_bias, final_scores, learning_curves

__all__ = ["critic_bias", "final_scores", "learning_curves"]

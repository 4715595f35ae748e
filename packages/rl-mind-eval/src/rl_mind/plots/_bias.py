"""A critic's values against the returns that followed."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ._names import add_legend, literal
from ._style import by_name, set_dots_apart, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from rl_mind.evaluation import CriticBias


def critic_bias(
    biases: "CriticBias | Mapping[str, CriticBias]", *, ax: "Axes | None" = None
) -> "Axes":
    """Draw a dot per step, Q-value against Monte Carlo return: above the diagonal is too hopeful.

    To follow the bias through training and over seeds, record it as a metric of the evaluator and
    use `learning_curves(results, metric=...)`.

    Args:
        biases: What `rl_mind.evaluation.critic_bias` returned, or a mapping of names to that.
        ax: Where to draw. By default, on a new figure.
    """
    named = by_name(biases)
    for bias in named.values():
        if not hasattr(bias, "q_values"):
            raise TypeError(
                f"biases must hold results of evaluation.critic_bias, got a {type(bias).__name__}. "
                "For a sweep's results, use learning_curves(results, metric=...)."
            )
    grow, ax = ax is None, styled(ax)
    for name, bias in named.items():
        label = literal(f"{name}{': ' if name else ''}mean bias {bias.mean:+.3g}")
        returns, q_values = bias.returns.numpy(), bias.q_values.numpy()
        dots = ax.scatter(returns, q_values, s=8, alpha=0.5, lw=0, label=label, rasterized=True)
        set_dots_apart(dots, ax)
    middle = float(returns.mean())
    ax.axline((middle, middle), slope=1, color="0.3", linestyle="--", linewidth=1, label="no bias")
    ax.set(xlabel="Monte Carlo return", ylabel="Q-value")
    add_legend(ax, grow, markerscale=2)
    return ax

"""Figures with many long or odd names, measured once drawn."""

import itertools

import pytest
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure

from rl_mind import plots
from rl_mind.evaluation import CriticBias, EvalResult

pytestmark = pytest.mark.filterwarnings(
    "error",
    "ignore::rl_mind.stats.FewSeedsWarning",
    "ignore:.* deprecated( -|,) use",  # From pyparsing, as Matplotlib 3.8 calls it.
)

NAMES = [f"learning_rate=0.000{k}, gamma=0.99, hidden=(256, 256)" for k in range(20)]


def curves(names, ax=None, steps=(1, 2)):
    history = [EvalResult(step, torch.ones(1), False) for step in steps]
    return plots.learning_curves(dict.fromkeys(names, history), ax=ax)


def finals(names, ax=None):
    return plots.final_scores({name: [1.0] for name in names}, ax=ax)


def biases(names, ax=None):
    bias = CriticBias(q_values=torch.arange(3.0), returns=torch.arange(3.0))
    return plots.critic_bias(dict.fromkeys(names, bias), ax=ax)


def texts_of(ax):
    ax.figure.draw_without_rendering()
    texts = ax.get_legend().get_texts() if ax.get_legend() else ax.get_yticklabels()
    return [text for text in texts if text.get_text() != "no bias"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("plot", [curves, finals, biases])
@pytest.mark.parametrize("layout", ["own", "constrained", "tight", None])
def test_twenty_long_names_are_in_view_and_cover_nothing(plot, layout):
    ax = plot(NAMES, None if layout == "own" else Figure(layout=layout).subplots())
    texts, page = texts_of(ax), ax.figure.bbox
    assert all(n in " ".join(t.get_text().split()) for n, t in zip(NAMES, texts, strict=True))
    boxes = [text.get_window_extent() for text in texts]
    assert all(page.contains(*box.min) and page.contains(*box.max) for box in boxes)
    assert not any(a.overlaps(b) for a, b in itertools.combinations([ax.bbox, *boxes], 2))
    assert ax.bbox.width > 0.2 * page.width
    assert layout == "own" or ax.figure.get_size_inches().tolist() == [6.4, 4.8]


@pytest.mark.parametrize("steps", [(1,), (1, 2)])
def test_no_two_curves_look_alike_even_over_two_calls(steps):
    ax = Figure(figsize=(8, 12)).subplots()
    curves(map(str, range(25)), ax, steps)
    width = ax.bbox.width
    curves(map(str, range(25, 50)), ax, steps)
    looks = {(x.get_color(), x.get_marker(), len(steps) > 1 and x.get_ls()) for x in ax.lines}
    assert len(looks) == len(texts_of(ax)) == 50
    assert ax.bbox.width == pytest.approx(width, rel=0.03)


def test_no_two_sets_of_dots_look_alike():
    *dots, _diagonal = biases(NAMES).lines
    looks = {(x.get_color(), x.get_marker()) for x in dots if x.get_linestyle() == "None"}
    assert len(looks) == 20


@pytest.mark.parametrize("plot", [curves, finals, biases])
def test_odd_names_are_shown_and_a_formula_remains_one(plot):
    names = ["_base", "$5 to $10", "$a_$", r"$\nonsense$", r"$\gamma$=0.9"]
    shown = [" _base", r"\$5 to \$10", r"\$a_\$", r"\$\nonsense\$", r"$\gamma$=0.9"]
    texts = texts_of(plot(names))
    assert [t.get_text()[: len(s)] for t, s in zip(texts, shown, strict=True)] == shown


def test_a_small_legend_stays_inside_and_leaves_the_axes_alone():
    ax = Figure().subplots()
    before = ax.bbox.bounds
    (text, _) = texts_of(curves(["TD3", "DDPG"], ax))
    assert ax.bbox.bounds == before and ax.bbox.contains(*text.get_window_extent().max)


def test_axes_too_small_for_the_names_are_called_out():
    with pytest.warns(UserWarning, match="do not fit.*figure larger") as caught:
        finals(NAMES, Figure(figsize=(3, 2)).subplots())
    assert caught[-1].filename == __file__

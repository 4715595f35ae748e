"""From answers to findings, with the answers written down in place of being learned."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import rl_mind.check
from rl_mind.check import Learned, check
from rl_mind.check._findings import texts_of
from rl_mind.check._tasks import Forks, Match, Values
from rl_mind.check._values import RIGHT
from workspace import ROOT

TEXTS = tomllib.loads(Path(rl_mind.check.__file__).with_name("findings.toml").read_text("utf-8"))
BEST = np.array([[0.125, -3.625], [1.375, -3.625], [0.125, -0.875], [1.375, -0.875]])
MOVES = Match.best(Match.own_body("continuous"))


def answering(values=lambda task: {}, match=None, forks=(1, 1, 1), scale=1.0, offset=0.0):
    """A `train` that knows the answers, except for those that it is given."""

    def train(task):
        step_an_optimiser()
        given = {"unit": 1} | {name: right for name, (right, _) in RIGHT.items()}
        given |= values(task) if values else {}
        table = [sign * given.get(name, 0) for name in Values.TWINS for sign in (1, -1)]
        table = torch.tensor([*table, 0.0]) * scale + offset

        def act(obs):
            state = obs[:, :4].argmax(1) if obs.shape[1] == Match.size else obs.argmax(1)
            if obs.shape[1] == Forks.size:
                return torch.tensor([*forks, *(1 - x for x in forks), 0, 0])[state]
            answers = np.array([0, 1, 0, 1] if match is None else match)
            return answers[state.numpy() % 4]

        def value(obs):
            return table[obs.argmax(1)] if obs.shape[1] == Values.size else torch.zeros(len(obs))

        return Learned(act, value if values else None)

    return train


def step_an_optimiser():
    torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()


def names(train, actions="discrete"):
    return [finding.name for finding in check(train, actions).findings]


@pytest.mark.parametrize(
    ("wrong", "name"),
    [
        ({"cut at prize": 0}, "truncation-as-termination"),
        ({"cut at prize": -0.5}, "bootstraps-from-next-episode"),
        ({"pays at cut": 0.55}, "bootstraps-from-next-episode"),
        (
            {"after pay": -0.5, "pays first": 0.75, "ends at prize": 0.5},
            "bootstraps-from-next-episode",
        ),
        ({"ends at prize": 0.5, "both at prize": 0.5}, "bootstraps-past-termination"),
        ({"both at prize": 0.5}, "bootstraps-past-termination"),
        ({"prize": 0.4, "before prize": 0.2, "cut at prize": 0.2}, "reset-step-stored"),
        ({"before prize": 0, "cut at prize": 0}, "no-bootstrap"),
        ({"before prize": 0.99, "cut at prize": 0.99}, "wrong-discount"),
        ({"before prize": 0.25, "cut at prize": 0.25}, "wrong-discount"),
        ({"before prize": 0, "cut at prize": 0, "pays first": 2, "pays at cut": 2}, "wrong-target"),
        ({"unit": 0.25, "prize": 0, "after pay": 1, "after coin": 1}, "wrong-target"),
        ({"cut at prize": 0.75}, "wrong-target"),
        ({"unit": -1, "prize": -1}, "wrong-target"),
    ],
)
def test_each_pattern_of_values_has_its_name(wrong, name):
    assert names(answering(lambda task: wrong)) == [name]


@pytest.mark.parametrize(("scale", "offset"), [(0.01, 0), (100, 0), (1, 7)])
def test_values_may_be_scaled_and_hold_a_bonus(scale, offset):
    assert check(answering(scale=scale, offset=offset), "discrete").verdict == "passed"


def test_a_slow_target_network_is_undecided_and_passes_with_more_steps():
    def catching_up(task):
        value = 0.5 * (1 - np.exp(-task.steps / 30_000))
        return {"before prize": value, "cut at prize": value}

    report = check(answering(catching_up), "discrete")
    assert (report.passed, report.verdict) == (False, "undecided")
    steps = int(re.search(r"steps=(\d+)", report.undecided[0])[1])
    assert check(answering(catching_up), "discrete", steps=steps).verdict == "passed"


def test_a_target_network_may_be_copied_as_seldom_as_every_ten_thousand_steps():
    late = answering(
        lambda task: {"before prize": 0, "cut at prize": 0} if task.steps <= 10_000 else {}
    )
    assert check(late, "discrete", steps=512).verdict == "passed"


def test_one_bad_run_is_no_finding():
    unlucky = answering(lambda task: {"cut at prize": 0} if task.steps == 4096 else {})
    assert check(unlucky, "discrete").verdict == "passed"


@pytest.mark.parametrize(
    ("answers", "found"),
    [
        (BEST, []),
        (BEST.clip(-1, 1), ["action-not-scaled"]),
        (BEST.clip(-2, 2), ["action-not-scaled"]),
        (MOVES, ["action-not-scaled"]),
        (
            Match.low + (BEST.clip(-1, 1) + 1) / 2 * (Match.high - Match.low),
            ["wrong-stored-action"],
        ),
        (np.where(MOVES > 0, Match.low, Match.high), ["wrong-sign"]),
        (np.zeros((4, 2)), ["not-trained"]),
    ],
)
def test_each_pattern_of_continuous_actions_has_its_name(answers, found):
    def train(task):
        learned = answering(match=answers)(task)
        act = learned.act
        return Learned(lambda x: act(x) if x.shape[1] == Match.size else x[:, :1], learned.value)

    assert names(train, "continuous") == found


@pytest.mark.parametrize(
    ("answers", "name"), [([1, 0, 1, 0], "wrong-sign"), ([1] * 4, "not-trained")]
)
def test_each_pattern_of_discrete_actions_has_its_name(answers, name):
    assert names(answering(match=answers)) == [name]


def test_wrong_values_are_the_cause_of_a_policy_that_learns_nothing():
    assert names(answering(lambda task: {"unit": 0}, match=[1] * 4)) == ["wrong-target"]


@pytest.mark.parametrize(
    ("forks", "found"),
    [
        ((1, 1, 1), []),
        ((0, 1, 1), ["no-bootstrap"]),
        ((1, 0, 1), ["wrong-discount"]),
        ((1, 0, 0), ["wrong-target"]),
    ],
)
def test_without_values_the_forks_show_the_discount(forks, found):
    assert names(answering(None, forks=forks)) == found


def test_every_finding_has_a_whole_text_and_a_place_in_the_manual():
    fields = {"title", "asked", "expected", "observed", "cause", "repair"}
    assert all(set(texts_of(key)) == fields for key in TEXTS)
    page = (ROOT / "docs" / "debugging.md").read_text("utf-8")
    table = page.split("## The findings")[1].split("\n## ")[0]
    assert set(re.findall(r"^\| `([a-z-]+)`", table, re.M)) == {x.split()[0] for x in TEXTS}


def test_a_right_program_with_too_few_steps_is_undecided():
    def slow(task):
        return {} if task.steps >= 4096 else {"cut at prize": 0.75}

    assert check(answering(slow), "discrete", steps=200).verdict == "undecided"

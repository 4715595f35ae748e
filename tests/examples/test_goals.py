"""The examples `her` and `grpo`."""

import math

import pytest
import torch

from rl_mind.examples import grpo, her
from rl_mind.experiment import UsageError
from tests.examples.test_spaces import env_id

pytestmark = pytest.mark.filterwarnings("error::rl_mind.NotReplayedWarning")


@pytest.fixture
def summary(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)

    def train(example, **settings):
        return example.train(example.Config(out=tmp_path, quiet=True, **settings)).summary

    return train


@pytest.mark.parametrize(("n_goals", "low", "high"), [(4, 0.9, 1), (0, 0, 0.1)])
def test_her_succeeds_only_with_hindsight(summary, n_goals, low, high):
    assert low <= summary(her, steps=12_000, n_goals=n_goals)["success_rate"] <= high


def test_grpo_learns_to_reverse(summary):
    result = summary(grpo, steps=12_000, eval_every=2000, env_kwargs={"max_length": 2})
    assert result["success_rate"] == result["mean_return"] >= 0.9


def test_a_task_that_names_no_success_gets_no_rate(summary):
    assert "success_rate" not in summary(grpo, env="CartPole-v1", steps=1, prompts=1, num_envs=8)


def test_her_refuses_a_task_without_goals_before_it_writes(summary, tmp_path):
    with pytest.raises(UsageError, match="compute_reward"):
        summary(her, env=env_id("dict", "discrete"))
    assert not list(tmp_path.iterdir())


def test_advantages_compare_within_a_group():
    advantages = grpo.estimate(torch.tensor([[0.0, 1, 2], [10, 30, 20], [1, 1, 1]]))
    assert advantages.flatten().tolist() == pytest.approx([-1, 0, 1, -1, 1, 0, 0, 0, 0], abs=1e-3)


def test_a_token_is_clipped_only_its_own_way_and_held_to_the_reference():
    new, advantage = torch.tensor([0.5, 1.1, 2.0] * 2).log(), torch.tensor([1.0] * 3 + [-1.0] * 3)
    loss = grpo.token_loss(new, torch.zeros(6), new + 1, advantage, grpo.Config(beta=0.1))
    expected = [x + 0.1 * (math.e - 2) for x in (-0.5, -1.1, -1.2, 0.8, 1.1, 2.0)]
    assert loss.tolist() == pytest.approx(expected)

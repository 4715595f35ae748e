"""`value_iteration` and `monte_carlo`, marked by the model."""

import dataclasses

import pytest
import torch

from rl_mind.envs import tabular_model
from rl_mind.examples.monte_carlo import return_target
from rl_mind.experiment import UsageError, load_best, play
from tests.envs.test_tabular_model import solve
from tests.examples.test_runs import build, curve, run


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # It is slow.


@pytest.mark.parametrize(
    ("flags", "best"),
    [
        ("", 0.744),
        ("--method policy", 0.744),
        ("--method policy --env FrozenLake8x8-v1", 0.913),
        ("--env CliffWalking-v1", -13),
        ("--env Blackjack-v1", -0.043),
    ],
)
def test_planning_is_optimal(flags, best, tmp_path):
    example, config = build(f"value_iteration {flags}", tmp_path)
    summary = example.train(config).summary
    assert summary["expected_return"] == pytest.approx(best, abs=5e-4)
    assert summary["steps"] < config.steps
    spread = 0.3 if "Blackjack" in flags else 0.13  # Three standard errors of 100 episodes.
    assert summary["mean_return"] == pytest.approx(best, abs=spread)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env CartPole-v1", "needs tabular observations"),
        ("--env-kwargs max_episode_steps=100000000", "too large"),
        ("--env-kwargs map_name=None", "a map of its own"),
    ],
)
def test_planning_refuses_what_it_cannot_solve(flags, message, tmp_path):
    example, config = build(f"value_iteration {flags}", tmp_path)
    with pytest.raises(UsageError, match=message):
        example.train(config)


def test_returns_are_discounted_from_each_step():
    assert return_target([1, 0, 4], 0.5) == [2, 2, 4]


def test_monte_carlo_comes_near_blackjacks_optimum_in_half_its_steps(tmp_path):
    example, config = build("monte_carlo --steps 100000", tmp_path)
    summary = example.train(dataclasses.replace(config, eval_every=20_000)).summary
    model, policy = tabular_model("Blackjack-v1"), load_best(tmp_path).values.argmax(-1).numpy()
    exact, best = (model.start @ solve(model, 21, policy=x)[0] for x in (policy, None))
    assert best - 0.02 < exact <= best
    assert summary["expected_return"] == pytest.approx(exact, abs=1e-6)
    assert summary["optimal_return"] == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(
    ("command", "stop"),
    [
        ("value_iteration --env-kwargs max_episode_steps=20", 10),
        ("value_iteration --method policy", 3),
        ("monte_carlo --steps 384 --num-envs 16", 190),
    ],
)
def test_they_play_and_resume_exactly(command, stop, tmp_path, monkeypatch):
    example, config = build(command, tmp_path / "unbroken")
    result, weights = run(example, config, monkeypatch)
    assert play(config.out)["mean_return"] == result.summary["mean_return"]
    config = dataclasses.replace(config, out=tmp_path / "broken")
    with pytest.raises(KeyboardInterrupt):
        run(example, config, monkeypatch, interrupt_at=stop)
    for _ in range(2):  # The second time, the run has already finished.
        resumed, theirs = run(example, dataclasses.replace(config, resume=True), monkeypatch)
        torch.testing.assert_close(theirs, weights, rtol=0, atol=0)
        assert curve(resumed) == curve(result)
        assert resumed.summary | {"seconds": 0} == result.summary | {"seconds": 0}

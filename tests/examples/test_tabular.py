"""The examples without networks: their equations, and what they learn."""

import math

import gymnasium as gym
import pytest
import torch

from rl_mind.actors import QTables
from rl_mind.collectors import SarsaTransitions
from rl_mind.core import Action
from rl_mind.env import VecEnv
from rl_mind.examples import (
    bandit,
    dyna_q,
    monte_carlo,
    q_learning,
    sarsa,
    tile_coding,
    value_iteration,
)
from rl_mind.experiment import UsageError, parse_flags
from tests.examples.test_learning import BEST_DISCRETE, GAMMA, registered  # noqa: F401


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # It is slow.

    def run(example, flags):
        args = [*flags.split(), "--quiet", "--out", str(tmp_path / "run")]
        return example.train(parse_flags(example.Config, args=args))

    return run


def test_the_bandits_equations():
    means, counts = torch.tensor([1.0, 0.5, 0.0]), torch.tensor([4.0, 1.0, 0.0])
    bounds = [1 + math.sqrt(math.log(6)), 0.5 + 2 * math.sqrt(math.log(6)), math.inf]
    assert bandit.upper_bound(means, counts, 2).tolist() == pytest.approx(bounds)
    assert bandit.upper_bound(means, 0 * counts, 0).tolist() == [math.inf] * 3
    assert bandit.mean_update(means[0], torch.tensor(5.0), counts[0]) == 2
    slope = torch.func.grad(lambda x: x.log_softmax(0)[1])(means)
    moved = bandit.preference_update(means, torch.tensor(1), torch.tensor(3.0), 0.1)
    torch.testing.assert_close(moved, means + 0.3 * slope)


@pytest.mark.parametrize("method", ["epsilon-greedy", "ucb", "gradient"])
def test_the_bandit_finds_the_best_arm(method, train):
    arms = '--arms 3 --env-kwargs {"center":[0,2,1]}'
    summary = train(bandit, f"--method {method} {arms} --steps 400 --eval-every 400").summary
    assert summary["mean_return"] == pytest.approx(200, abs=4)
    assert summary["best_arm_share"] > 0.6


def test_sarsas_targets():
    q, ones = QTables(1, 2, 2), torch.ones(3, dtype=torch.long)
    q.values[0, 1] = torch.tensor([10.0, 2.0])
    ends = torch.tensor([False, True, False]), torch.tensor([False, False, True])
    step = SarsaTransitions(0 * ones, Action(ones), torch.ones(3), ones, *ends, Action(ones))
    assert sarsa.td_target(q, step, 0.5).tolist() == [2, 1, 2]
    assert sarsa.expected_target(q, step, 0.5, 0.5).tolist() == [5, 1, 5]


@pytest.mark.parametrize(
    ("example", "flags"),
    [(sarsa, "--lam 0.5 --lr 0.3 --num-envs 16 --steps 6400"), (dyna_q, "--lr 0.5 --steps 200")],
)
def test_they_find_the_values_of_two_rooms(example, flags, train):
    q = train(example, f"{flags} --env tabular-v0 --gamma {GAMMA} --epsilon 0.3").actor
    assert q.act(torch.arange(2)).tolist() == BEST_DISCRETE
    # SARSA's later actions are random too, and one in five of them earns nothing.
    later = (0.8 if example is sarsa else 1) * GAMMA / (1 - GAMMA)
    assert q.values[0].amax(-1).tolist() == pytest.approx([1, 1 + later], rel=0.07)


def rows_walked(actor):
    env, state, rows = gym.make("CliffWalking-v1"), 36, {}
    env.reset(seed=0)
    while state != 47:
        state = env.step(int(actor.act(torch.tensor([state]))))[0]
        rows[state % 12] = state // 12
    return {rows[column] for column in range(1, 9)}


def test_q_learning_walks_along_the_edge_and_sarsa_away_from_it(train, tmp_path):
    short = train(q_learning, "--env CliffWalking-v1 --steps 10000")
    assert (short.summary["mean_return"], rows_walked(short.evaluator.best_actor)) == (-13, {2})
    short.folder.rename(tmp_path / "short")
    safe = train(sarsa, "--steps 6000 --lr 0.5 --eval-every 500")
    assert safe.summary["mean_return"] in (-15, -17)
    assert rows_walked(safe.evaluator.best_actor) <= {0, 1}


def test_each_tiling_has_one_active_tile_and_near_states_share_more():
    q = tile_coding.make_actor(tile_coding.Config(), VecEnv("MountainCar-v0", 1))
    tiles = q.active(torch.tensor([[-1.2, -0.07], [-1.1, -0.07], [-0.9, -0.07], [0.6, 0.07]]))
    assert torch.equal(tiles // 81, torch.arange(8).expand(4, 8))
    assert (tiles == tiles[0]).sum(1).tolist() == [8, 5, 0, 0]


def test_tile_coding_drives_up_the_mountain(train):
    assert train(tile_coding, "--steps 128000").summary["mean_return"] > -130


@pytest.mark.parametrize(
    ("example", "flags", "message"),
    [
        (bandit, "--env FrozenLake-v1", "several states"),
        (bandit, "--env-kwargs drift=0.1", "no drift"),
        (sarsa, "--env FrozenLake-v1 --env-kwargs map_name=None", "a map of its own"),
        (q_learning, "--env FrozenLake-v1 --env-kwargs map_name=None", "a map of its own"),
        (sarsa, "--env CartPole-v1", "discrete observations"),
        (tile_coding, "--env CartPole-v1", "bounded vector"),
        (tile_coding, "--env Acrobot-v1 --tiles 20", "fewer --tiles"),
    ],
)
def test_what_they_cannot_do_is_refused(example, flags, message, train):
    with pytest.raises(UsageError, match=message):
        train(example, flags)


def test_a_flag_of_another_bandit_method_is_refused(train, capsys):
    with pytest.raises(SystemExit):
        train(bandit, "--method ucb --epsilon 0.2")
    assert "--epsilon has no effect" in capsys.readouterr().err


def test_sarsa_learns_as_well_in_several_environments(train):
    assert train(sarsa, "--num-envs 8 --lr 0.5").summary["mean_return"] in (-15, -17)


def test_monte_carlo_finds_a_distant_goal(train):
    flags = "--env FrozenLake-v1 --env-kwargs is_slippery=False --steps 20000 --eval-episodes 2"
    assert train(monte_carlo, flags).summary["mean_return"] == 1


@pytest.mark.parametrize("method", ["value", "policy"])
def test_a_plan_takes_a_shortest_way(method, train):
    result = train(value_iteration, f"--env-kwargs is_slippery=False --method {method}")
    assert result.evaluator.history[-1].lengths.unique().tolist() == [6]

"""The tasks have the answers that the check expects of them."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
import torch

from rl_mind.check import _probe
from rl_mind.check._probe import GAMMA, Setting
from rl_mind.check._reading._ends import Ends
from rl_mind.check._reading._rewards import Rewards
from rl_mind.check._tasks import Forks, Match, Values
from rl_mind.check._values import RIGHT
from rl_mind.env import VecEnv

KINDS = ["discrete", "continuous"]


def registered(task, actions="discrete"):
    return _probe.registered(Setting(task, task.own_body(actions)))


def transitions(env, steps, seed=lambda: None):
    obs, _ = env.reset(seed=seed())
    for _ in range(steps):
        action = env.action_space.sample()
        next_obs, reward, terminated, truncated, _ = env.step(action)
        yield obs, action, reward, next_obs, terminated
        obs = env.reset(seed=seed())[0] if terminated or truncated else next_obs


@pytest.mark.parametrize("actions", KINDS)
@pytest.mark.parametrize("task", [Values, Match, Forks, Rewards, Ends])
def test_a_task_works_with_gymnasium_and_with_vec_env(task, actions):
    with registered(task, actions) as name:
        env = gym.make(name)
        assert all(row[3] in env.observation_space for row in transitions(env, 200))
        with VecEnv(name, 3, seed=0) as copies:
            assert copies.reset().shape == (3, task.size)
            action = torch.as_tensor(np.stack([env.action_space.sample()] * 3))
            assert copies.step(action).reward.shape == (3,)
    assert name not in gym.registry


@pytest.mark.parametrize("seed", [lambda: None, lambda: 7], ids=["unseeded", "seeded each time"])
def test_the_values_are_those_of_a_table(seed):
    with registered(Values) as name:
        rows = list(transitions(gym.make(name), 4000, seed))
    value = defaultdict(float)
    for _ in range(3):
        targets = defaultdict(list)
        for obs, _, reward, next_obs, terminated in rows:
            targets[obs.argmax()].append(
                reward + GAMMA * (not terminated) * value[next_obs.argmax()]
            )
        value = defaultdict(float, {state: np.mean(each) for state, each in targets.items()})
    for state, (right, _) in (RIGHT | {"unit": (1, "")}).items():
        high, low = (value[Values.observe(state, sign).argmax()] for sign in (1, -1))
        assert (high - low) / 2 == pytest.approx(right), state


@pytest.mark.parametrize("actions", KINDS)
def test_the_best_move_of_match_pays_most(actions):
    with registered(Match, actions) as name:
        rows = list(transitions(gym.make(name), 4000))
    body = Match.own_body(actions)
    for state, best in enumerate(Match.best(body)):
        _, action = max(((r, a) for obs, a, r, *_ in rows if obs[state]), key=lambda x: x[0])
        np.testing.assert_allclose(body.moves(action)[0], best, atol=0.1)


def test_a_move_of_1_is_better_in_the_first_three_forks_alone():
    with registered(Forks) as name:
        rows = list(transitions(gym.make(name), 1000))
    returns = {
        (now[0].argmax(), now[1]): now[2] + GAMMA * later[2]
        for now, later in zip(rows[::2], rows[1::2], strict=True)
    }
    assert [returns[fork, 1] > returns[fork, 0] for fork in range(6)] == [True] * 3 + [False] * 3

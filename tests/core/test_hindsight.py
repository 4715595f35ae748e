"""Hindsight relabelling, on a line whose every cell is visited once."""

from collections import Counter
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch

import rl_mind.envs  # noqa: F401
from rl_mind import EpisodeCollector, VecEnv
from rl_mind.actors import RandomActor
from rl_mind.core import Action, make_struct
from rl_mind.data import Episode, Transitions, with_hindsight


class Line(gym.Env):
    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(-1)


class OneAtATime(Line):
    def compute_terminated(self, achieved, desired, info):
        return bool(np.linalg.norm(achieved - desired) < 0.5)


def walk(start, length, goal, terminated):
    cells = torch.arange(start, start + length + 1.0)[:, None]
    goals = torch.full_like(cells, goal)
    obs = make_struct({"achieved_goal": cells, "desired_goal": goals, "observation": -cells})
    reward = -(cells - goal)[1:, 0].abs()
    return Episode(obs[:-1], Action(cells[:-1, 0].long()), reward, obs[-1], terminated)


# One reaches its goal, one runs out of time, and one falls into a pit.
EPISODES = [walk(0, 3, 3, True), walk(10, 4, 99, False), walk(20, 2, 99, True)]
LAST = {0: 3, 1: 14, 2: 22}


def rows(steps):
    return torch.column_stack(torch.utils._pytree.tree_leaves(steps)).tolist()


@pytest.mark.parametrize("task", [Line(), OneAtATime(), gym.Wrapper(Line())])
def test_each_copy_is_its_step_with_a_later_goal_of_its_episode(task):
    torch.manual_seed(0)
    real = Transitions.cat([x.transitions() for x in EPISODES])
    steps, drawn = with_hindsight(EPISODES, task, 200), Counter()
    assert len(steps) == 201 * 9 and rows(steps[:9]) == rows(real)
    for row in rows(steps[9:]):
        cell, goal = row[:2]
        ends = cell + 1 in (goal, 22)
        assert row == [cell, goal, -cell, cell, cell + 1 - goal, cell + 1, goal, -cell - 1, ends]
        drawn[cell, goal] += 1
    cells = real.action.value.tolist()
    assert steps.action.value.tolist() == cells * 201
    expected = {
        (cell, goal): 200 / (LAST[cell // 10] - cell)
        for cell in cells
        for goal in range(cell + 1, LAST[cell // 10] + 1)
    }
    assert dict(drawn) == pytest.approx(expected, abs=25)


def test_an_ending_at_the_old_goal_is_none_for_another():
    class Beyond(Line):
        def compute_terminated(self, achieved, desired, info):
            return (achieved > desired).all(-1)

    steps = with_hindsight([walk(0, 3, 2, True)], Beyond(), 1)
    assert steps.terminated.tolist() == [False, False, True, False, False, False]


def test_a_vec_env_is_copied_once():
    class Many:
        copies = 0

        def make_copy(self):
            self.copies += 1
            return Line()

    env = Many()
    assert [len(with_hindsight(EPISODES, env)) for _ in range(2)] == [45, 45]
    assert env.copies == 1


def test_no_goals_give_the_real_steps_and_draw_nothing():
    before = torch.get_rng_state()
    assert rows(with_hindsight(EPISODES[:1], Line(), 0)) == rows(EPISODES[0].transitions())
    assert torch.equal(before, torch.get_rng_state())


def test_what_is_no_goal_task_is_refused():
    episode = EPISODES[1]
    for task in gym.Env(), object():
        with pytest.raises(TypeError, match="with compute_reward"):
            with_hindsight(EPISODES, task)
    with pytest.raises(TypeError, match="lack a goal"):
        with_hindsight([replace(episode, obs=episode.reward, final_obs=torch.ones(()))], Line())
    with pytest.raises(TypeError, match="list of whole episodes"):
        with_hindsight(episode.transitions(), Line())
    with pytest.raises(ValueError, match="wrappers that change rewards"):
        with_hindsight([replace(episode, reward=episode.reward / 10)], Line())
    with pytest.raises(ValueError, match="n_goals"):
        with_hindsight(EPISODES, Line(), -1)


def test_a_change_to_the_few_rewards_at_the_goal_is_noticed():
    env = VecEnv("BitFlip-v0", 256, seed=0, n_bits=8)
    torch.manual_seed(0)
    episodes = EpisodeCollector(env, RandomActor(env.action_space)).collect(256)
    bonused = [replace(x, reward=x.reward + 10 * (x.reward == 0)) for x in episodes]
    assert 0 < sum(x.reward.max() > 0 for x in bonused) < 20
    with pytest.raises(ValueError, match="wrappers that change rewards"):
        with_hindsight(bonused, env)

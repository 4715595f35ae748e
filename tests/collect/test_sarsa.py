"""The next action, and learning online for a number of episodes."""

from dataclasses import dataclass

import gymnasium as gym
import pytest
import torch

from rl_mind.actors import EpsilonGreedy, QTables
from rl_mind.collectors import SarsaCollector, TransitionCollector, learn_online
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv


@dataclass(frozen=True)
class Noted(Action):
    seen: torch.Tensor
    stamp: torch.Tensor


class Noting(Actor):
    """Acts at random, notes what it saw, and gives each choice a number of its own."""

    def forward(self, obs):
        assert not torch.isin(obs, torch.tensor([5, 7, 11, 12, 15])).any()  # The terminal states.
        return Noted(torch.randint(4, obs.shape), obs, torch.rand(obs.shape))


def lake(num_envs=8, same_step_reset=True):
    torch.manual_seed(0)
    return VecEnv("FrozenLake-v1", num_envs, 0, same_step_reset, max_episode_steps=4)


def test_the_next_action_is_the_one_taken_and_is_for_next_obs():
    collector = SarsaCollector(lake(), Noting())
    parts = [collector.collect(n) for n in (1, 1, 3, 1, 54)]
    steps = type(parts[0]).cat(parts).map(lambda x: x.view(60, 8))
    assert collector.steps == 480
    assert len(collector.pop_finished()) == steps.done.sum()
    kinds = {
        *zip(steps.terminated.flatten().tolist(), steps.truncated.flatten().tolist(), strict=True)
    }
    assert len(kinds) == 4
    assert torch.equal(steps.action.seen, steps.obs)
    goes_on, has_value = ~steps.done[:-1], ~steps.terminated
    torch.testing.assert_close(
        vars(steps.next_action[:-1][goes_on]), vars(steps.action[1:][goes_on])
    )
    assert torch.equal(steps.next_action.seen[has_value], steps.next_obs[has_value])


def test_neither_learning_nor_a_change_to_the_batch_alters_the_planned_action():
    q = QTables(1, 16, 4)
    q.values[..., 1] = 1
    collector = SarsaCollector(lake(), q)
    collector.collect(1).next_action.value.fill_(3)
    q.values[..., 2] = 2
    step = collector.collect(1)
    assert (step.action.value.tolist(), step.next_action.value.tolist()) == ([1] * 8, [2] * 8)


@pytest.mark.parametrize("restart", [SarsaCollector.reset, lambda x: x.env.reset()])
def test_fresh_episodes_drop_the_plan(restart):
    collector = SarsaCollector(lake(), Noting())
    assert collector.collect(2).next_action.seen[8:].any()
    restart(collector)
    assert not collector.collect(1).action.seen.any()


def test_the_plan_is_saved():
    collector, other = SarsaCollector(lake(), Noting()), SarsaCollector(lake(), Noting())
    other.load_state_dict(collector.state_dict())  # There is none yet.
    collector.collect(2)
    other.load_state_dict(collector.state_dict())
    assert torch.equal(other.collect(1).action.stamp, collector.collect(1).action.stamp)


def test_next_step_resets_are_refused():
    with pytest.raises(ValueError, match="same_step_reset=True"):
        SarsaCollector(lake(same_step_reset=False), Noting()).collect(1)


@pytest.mark.parametrize("kind", [TransitionCollector, SarsaCollector])
def test_learn_online_gives_the_first_episodes_of_each_and_stops_with_the_slowest(kind):
    collector, seen = kind(lake(), EpsilonGreedy(QTables(8, 16, 4), 1, 4)), []
    ended = learn_online(collector, seen.append, 30)
    every = collector.pop_finished()
    for run in range(8):
        torch.testing.assert_close(vars(ended[run]), vars(every[every.copies == run][:30]))
    assert len(seen) == ended.lengths.sum(1).max() == collector.steps / 8


def test_learn_online_gives_up_on_an_endless_episode():
    def endless():
        return gym.make("CliffWalking-v1")

    q = QTables(1, 48, 4)
    q.values[..., 0] = 1
    with pytest.raises(RuntimeError, match="no episode in 50 steps"):
        learn_online(TransitionCollector(VecEnv(endless, 2, 0), q), id, 5, max_steps=50)


@pytest.mark.parametrize("num_envs", [3, 300])
def test_a_nan_reward_is_found_among_few_or_many(num_envs):
    env = lake(num_envs)
    env.gym_env = gym.wrappers.vector.TransformReward(env.gym_env, lambda x: x + float("nan"))
    with pytest.raises(ValueError, match="sub-environment 0 gave a reward of NaN"):
        SarsaCollector(env, Noting()).collect(1)

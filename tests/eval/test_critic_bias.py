"""Critic bias on tasks whose true values are known."""

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

from rl_mind.core import Action, Actor, RecurrentActor
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator, critic_bias
from tests.core.fingerprint import fingerprint
from tests.eval.resume_scenarios import Memory


class Clock(gymnasium.Env):
    """Shows the time, pays the action, and terminates after as many steps as its first seed."""

    observation_space = gymnasium.spaces.Box(0, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-100, 100, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.length = 0, seed or self.length
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time]), action.item(), self.time == self.length, False, {}


def clocks(*lengths, limit=10, **options):
    def make():
        return gymnasium.wrappers.TimeLimit(Clock(), limit)

    return VecEnv(make, len(lengths), seed=list(lengths), **options)


class One(Actor):
    def forward(self, obs):
        return Action(torch.full_like(obs, 50))

    def act(self, obs):
        torch.rand(1)
        return torch.ones_like(obs)


def constant(value):
    return lambda obs, action: torch.full((len(obs),), value)


@pytest.mark.parametrize("same_step_reset", [False, True])
def test_every_step_of_terminated_episodes_counts(same_step_reset):
    env = clocks(3, 2, same_step_reset=same_step_reset)
    bias = critic_bias(env, One(), lambda obs, action: obs + 10 * action, gamma=0.5)
    assert bias.q_values.tolist() == [10, 11, 12, 10, 11]
    assert bias.returns.tolist() == [1.75, 1.5, 1, 1.5, 1]
    assert bias.mean == pytest.approx((54 - 6.75) / 5)


def test_a_perfect_critic_has_no_bias_under_a_time_limit():
    bias = critic_bias(clocks(999, limit=100), One(), constant(10.0), gamma=0.9)
    assert bias.returns == pytest.approx(torch.full((100 - 29,), 10.0))  # 0.9**29 < 0.05 < 0.9**28


def test_a_wrong_critic_hides_at_most_max_tail_of_its_error():
    bias = critic_bias(clocks(999, limit=100), One(), constant(12.0), gamma=0.9, max_tail=0.01)
    errors = bias.q_values - bias.returns
    assert 2 * 0.99 <= errors.min() < 2 * 0.992
    assert errors.max() <= 2


def test_one_truncation_cuts_all_episodes_at_the_same_step():
    def times(*lengths):
        return critic_bias(clocks(*lengths), One(), lambda obs, _: obs, 0.5).q_values.tolist()

    assert times(999, 8, 2) == [*range(5), *range(5), 0, 1]
    assert times(10, 2) == [*range(10), 0, 1]  # Both flags at once: it terminated.


def test_a_recurrent_actor_keeps_its_memory():
    class Counter(RecurrentActor):
        def initial_state(self, batch_size):
            return Memory(torch.ones(batch_size, 1))

        def forward(self, obs, state):
            return Action(state.hidden), Memory(state.hidden + 1)

    assert critic_bias(clocks(3), Counter(), constant(0.0), 1).returns.tolist() == [6, 5, 3]


def test_measuring_changes_nothing():
    class Critic(nn.BatchNorm1d):
        def forward(self, obs, action):
            return super().forward(obs)

    critic = Critic(1)
    before = fingerprint(critic, generators=True)
    bias = critic_bias(clocks(3), One(), critic, 0.9)
    assert bias.q_values == pytest.approx([0, 1, 2], abs=1e-4)
    assert not bias.q_values.requires_grad
    assert critic.training and fingerprint(critic, generators=True) == before


def test_the_bias_can_be_a_metric_of_the_history():
    env = clocks(1)

    def metrics(actor):
        return {"q_bias": critic_bias(env, actor, constant(4.0), 0.9).mean}

    assert Evaluator(env, 1, metrics=metrics).run_if_needed(1, One()).metrics == {"q_bias": 3}


@pytest.mark.parametrize(
    ("change", "match"),
    [
        ({"gamma": 0.99}, "needs 299.*max_episode_steps=309"),
        ({"gamma": 1}, "never fades"),
        ({"gamma": 1.5}, "gamma"),
        ({"max_tail": 0}, "max_tail"),
        ({"critic": lambda obs, action: torch.zeros(2, len(obs))}, r"\[10\], got \[2, 10\]"),
        ({"critic": lambda obs, action: (obs, obs)}, "got tuple"),
    ],
)
def test_bad_input(change, match):
    with pytest.raises(ValueError, match=match):
        critic_bias(clocks(999), One(), **{"critic": constant(0.0), "gamma": 0.5} | change)

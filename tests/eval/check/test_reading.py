"""Reading targets exactly, on small programs that are each right or have one slip."""

import collections
import random
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical

from rl_mind.check import Learned, check
from rl_mind.check._check import _look_inside, program_of
from rl_mind.check._reading import read_targets
from rl_mind.check._reading._acting import explores_more


def q_learning(
    n=1,
    best=lambda q: q.amax(1),
    mask="terminated",
    power=None,
    next_weight=1,
    keeps_obs=False,
    limit=None,
):
    """An n-step DQN. With `power`, the discount is `gamma ** power` whatever came."""

    def train(task):
        env = gym.make(task.env)
        online, target = (nn.Linear(env.observation_space.shape[0], 2) for _ in range(2))
        optimizer = torch.optim.Adam(online.parameters(), 0.01)
        memory, recent = [], collections.deque()
        obs, _ = env.reset()
        for step in range(task.steps):
            action = random.randrange(2)
            next_obs, reward, terminated, truncated, _ = env.step(action)
            done = terminated or truncated
            recent.append((obs, action, reward))
            while len(recent) == n or (done and recent):
                paid = sum(task.gamma**k * x[2] for k, x in enumerate(recent))
                ended = {"terminated": terminated, "done": done, "none": False}[mask]
                discount = task.gamma**power if power else task.gamma ** len(recent) * (1 - ended)
                memory.append((*recent.popleft()[:2], paid, next_obs, discount))
            obs = env.reset()[0] if done else next_obs
            obs = next_obs if keeps_obs else obs
            if len(memory) > 64 and step % 4 == 0:
                batch = zip(*random.choices(memory, k=64), strict=True)
                s, a, r, s2, discount = (torch.tensor(np.array(x)).float() for x in batch)
                y = r + discount * next_weight * best(target(s2).detach())
                y = y.clamp(-limit, limit) if limit else y
                loss = (online(s)[range(64), a.long()] - y).square().mean()
                optimizer.zero_grad(), loss.backward(), optimizer.step()
            if step % 100 == 0:
                target.load_state_dict(online.state_dict())

    return train


def policy_gradient(weights, log_prob=lambda logits, a: Categorical(logits=logits).log_prob(a)):
    def train(task):
        env = gym.make(task.env)
        policy = nn.Linear(env.observation_space.shape[0], 2)
        optimizer = torch.optim.Adam(policy.parameters(), 0.01)
        obs, episode = env.reset()[0], []
        for _ in range(task.steps):
            with torch.no_grad():
                action = policy(torch.tensor(obs)).softmax(0).multinomial(1)[0]
            next_obs, reward, terminated, truncated, _ = env.step(action.item())
            episode.append((torch.tensor(obs), action, torch.tensor(float(reward))))
            obs = next_obs
            if terminated or truncated:
                s, a, r = map(torch.stack, zip(*episode, strict=True))
                loss = -(log_prob(policy(s), a) * weights(r, s)).sum()
                optimizer.zero_grad(), loss.backward(), optimizer.step()
                obs, episode = env.reset()[0], []

    return train


def to_go(rewards, states=None):
    return rewards.flip(0).cumsum(0).flip(0)


def reading_of(train):
    program = program_of(train, "discrete", 30)
    watch, _, seen = _look_inside(program, 0, None)
    assert not seen
    return read_targets(program, watch, 0)


@pytest.mark.parametrize(
    ("slip", "name"),
    [
        ({"mask": "done"}, "truncation-as-termination"),
        ({"mask": "none"}, "bootstraps-past-termination"),
        ({"n": 5, "next_weight": 0}, "no-bootstrap"),
        ({"n": 5, "power": 5}, "bootstraps-past-termination"),
        ({"next_weight": 2}, "wrong-discount"),
        ({"next_weight": -1}, "wrong-target"),
        ({"next_weight": 2, "best": lambda q: q.amax(1) + 0.5}, "wrong-target"),
        ({"keeps_obs": True}, "stale-observation"),
        ({"best": lambda q: q.amin(1)}, "wrong-target"),
        ({"best": lambda q: q.mean(1), "n": 3}, "wrong-target"),
    ],
)
def test_a_slip_in_a_target_is_named_with_the_line_of_its_loss(slip, name):
    (finding,) = check(q_learning(**slip), "discrete").findings
    assert finding.name == name and "loss = (online(s)" in str(finding)


def expected_sarsa(q):
    return 0.7 * q.amax(1) + 0.3 * q.mean(1)


def sarsa(q):
    return q[range(len(q)), torch.randint(2, (len(q),))]


@pytest.mark.parametrize("way", [{}, {"n": 5}, {"best": sarsa}, {"best": expected_sarsa}])
def test_a_right_target_is_read_at_every_end(way):
    reading = reading_of(q_learning(**way))
    assert not reading.findings and reading.is_whole and reading.is_led


def test_a_clamped_target_is_not_taken_for_one_without_a_bootstrap():
    reading = reading_of(q_learning(limit=100))
    assert not reading.findings and "clamped" in reading.unchecked[0]


@pytest.mark.parametrize(
    ("epsilon", "is_wrong"),
    [
        (lambda step: step / 3000, True),
        (lambda step: 1 - step / 3000, False),
        (lambda step: 0.1, False),
        (lambda step: 0 if step < 300 else 0.5, False),
        (lambda step: 0 if 20 < step < 400 else 1, False),
    ],
    ids=["rising", "falling", "constant", "an evaluation first", "an evaluation early"],
)
def test_only_a_gradual_rise_is_growing_exploration(epsilon, is_wrong):
    for seed in range(20):
        draw, answer, choices = random.Random(seed), None, []
        while answer is None:
            for step in range(len(choices), len(choices) + 100):
                choices.append((0, 1 if draw.random() < epsilon(step) / 2 else -1))
            setting = SimpleNamespace(choices=choices, past_warm_up=len(choices))
            answer = explores_more(SimpleNamespace(setting=setting))
        assert answer == is_wrong, seed


@pytest.mark.parametrize(
    ("train", "name"),
    [
        (policy_gradient(lambda r, s: -to_go(r)), "wrong-sign"),
        (policy_gradient(lambda r, s: r.cumsum(0)), "wrong-target"),
        (policy_gradient(lambda r, s: r), "wrong-target"),
        (policy_gradient(to_go, lambda logits, a: logits[range(len(a)), a]), "wrong-log-prob"),
    ],
    ids=["sign", "summed forwards", "own reward", "logit"],
)
def test_a_slip_in_a_policys_loss_is_named(train, name):
    assert [x.name for x in reading_of(train).findings] == [name]


@pytest.mark.parametrize(
    "weights",
    [lambda r, s: (to_go(r) - to_go(r).mean()) / to_go(r).std(), lambda r, s: r.sum().expand_as(r)],
    ids=["standardised", "whole episode"],
)
def test_right_weights_lead_the_policy(weights):
    reading = reading_of(policy_gradient(weights))
    assert not reading.findings and reading.is_led


def test_rewards_that_are_made_from_the_states_are_no_bug():
    reading = reading_of(policy_gradient(lambda r, s: to_go(s[:, 0])))
    assert not reading.findings and reading.has_own_rewards


def test_a_function_that_is_not_written_is_named():
    def td_target():
        raise NotImplementedError

    (finding,) = check(lambda task: td_target(), "discrete").findings
    assert (finding.name, finding.title) == ("not-written", "`td_target` is not written yet.")


def test_a_module_without_forward_is_a_crash():
    report = check(lambda task: Learned(nn.Module()), "discrete")
    assert [x.name for x in report.findings] == ["crash"]

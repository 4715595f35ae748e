"""REINFORCE with returns-to-go, standardised over a batch of episodes, on plain Gymnasium."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from rl_mind.check import Learned

ACTIONS = "discrete"
MIN_STEPS = 60
MIN_EPISODES = 3


def play(env, policy, rng):
    states, actions, rewards = [], [], []
    state, _ = env.reset(seed=int(rng.integers(2**31)))
    while True:
        with torch.no_grad():
            p = policy(torch.tensor(state)).double().numpy()
        action = int(rng.choice(len(p), p=p / p.sum()))
        states.append(state.copy())
        actions.append(action)
        state, reward, terminated, truncated, _ = env.step(action)
        rewards.append(float(reward))
        if terminated or truncated:
            return states, actions, rewards


def to_go(rewards, gamma):
    g, result = 0.0, []
    for r in rewards[::-1]:
        g = r + gamma * g
        result.insert(0, g)
    return result


def train(task):
    torch.manual_seed(task.seed)
    rng = np.random.default_rng(task.seed)
    env = gym.make(task.env)
    policy = nn.Sequential(
        nn.Linear(env.observation_space.shape[0], 24),
        nn.ReLU(),
        nn.Linear(24, int(env.action_space.n)),
        nn.Softmax(dim=-1),
    )
    optimizer = torch.optim.Adam(policy.parameters(), lr=0.008)

    used = 0
    while used < task.steps:
        all_states, all_actions, weights, episodes = [], [], [], 0
        while len(weights) < MIN_STEPS or episodes < MIN_EPISODES:
            states, actions, rewards = play(env, policy, rng)
            all_states += states
            all_actions += actions
            weights += to_go(rewards, task.gamma)
            episodes += 1
        used += len(weights)

        w = torch.tensor(weights)
        w = (w - w.mean()) / (w.std() + 1e-6)
        probs = policy(torch.tensor(np.array(all_states)))
        chosen = probs.gather(1, torch.tensor(all_actions).view(-1, 1)).view(-1)
        loss = -(torch.log(chosen + 1e-8) * w).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    env.close()

    return Learned(act=lambda states: policy(states).argmax(-1))

"""DDPG as an agent class, with Ornstein-Uhlenbeck noise and actions in the task's own units."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from rl_mind.check import Learned

ACTIONS = "continuous"


class Actor(nn.Module):
    def __init__(self, obs_dim, low, high):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(obs_dim, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, len(low))
        )
        self.register_buffer("centre", torch.tensor((high + low) / 2, dtype=torch.float32))
        self.register_buffer("radius", torch.tensor((high - low) / 2, dtype=torch.float32))

    def forward(self, state):
        return self.centre + self.radius * torch.tanh(self.net(state))


class Critic(nn.Module):
    def __init__(self, obs_dim, low, high):
        super().__init__()
        self.fc1 = nn.Linear(obs_dim + len(low), 64)
        self.fc2 = nn.Linear(64, 64)
        self.out = nn.Linear(64, 1)
        self.register_buffer("low", torch.tensor(low, dtype=torch.float32))
        self.register_buffer("width", torch.tensor(high - low, dtype=torch.float32))

    def forward(self, state, action):
        x = torch.cat([state, 2 * (action - self.low) / self.width - 1], dim=1)
        return self.out(torch.relu(self.fc2(torch.relu(self.fc1(x)))))


class Agent:
    def __init__(self, obs_dim, low, high, gamma, tau=0.02):
        self.gamma, self.tau = gamma, tau
        self.actor = Actor(obs_dim, low, high)
        self.critic = Critic(obs_dim, low, high)
        self.actor_target = deepcopy(self.actor)
        self.critic_target = deepcopy(self.critic)
        self.actor_optimizer = torch.optim.Adam(self.actor.parameters(), lr=5e-4)
        self.critic_optimizer = torch.optim.Adam(self.critic.parameters(), lr=2e-3)

    @torch.no_grad()
    def act(self, state):
        return self.actor(state)

    @torch.no_grad()
    def value(self, state):
        return self.critic(state, self.actor(state)).squeeze(1)

    def soft_update(self, net, target):
        for p, p_target in zip(net.parameters(), target.parameters(), strict=True):
            p_target.data.copy_(self.tau * p.data + (1 - self.tau) * p_target.data)

    def learn(self, batch):
        state, action, reward, next_state, done = (
            torch.tensor(np.array(x), dtype=torch.float32) for x in zip(*batch, strict=True)
        )
        with torch.no_grad():
            q_next = self.critic_target(next_state, self.actor_target(next_state))
            y = reward.unsqueeze(1) + self.gamma * (1 - done.unsqueeze(1)) * q_next
        critic_loss = nn.functional.mse_loss(self.critic(state, action), y)
        self.critic_optimizer.zero_grad()
        critic_loss.backward()
        self.critic_optimizer.step()

        actor_loss = -self.critic(state, self.actor(state)).mean()
        self.actor_optimizer.zero_grad()
        actor_loss.backward()
        self.actor_optimizer.step()

        self.soft_update(self.actor, self.actor_target)
        self.soft_update(self.critic, self.critic_target)


def train(task):
    torch.manual_seed(task.seed)
    rng = np.random.default_rng(task.seed)
    env = gym.make(task.env)
    low, high = env.action_space.low, env.action_space.high
    agent = Agent(env.observation_space.shape[0], low, high, task.gamma)
    memory = []
    noise = np.zeros(len(low))

    state, _ = env.reset(seed=task.seed)
    for t in range(task.steps):
        if t < 400:
            action = rng.uniform(low, high)
        else:
            noise += -0.3 * noise + 0.2 * rng.standard_normal(len(low))
            action = agent.act(torch.tensor(state)[None])[0].numpy() + noise * (high - low) / 2
        action = np.clip(action, low, high).astype(env.action_space.dtype)
        next_state, reward, terminated, truncated, _ = env.step(action)
        memory.append((state, action, reward, next_state, terminated))
        if terminated or truncated:
            state, _ = env.reset()
            noise[:] = 0
        else:
            state = next_state
        if t >= 400:
            agent.learn([memory[i] for i in rng.integers(len(memory), size=64)])
    env.close()
    return Learned(act=agent.act, value=agent.value)

"""
n-step advantage actor-critic with a Gaussian policy.
Needs: torch, gym==0.26.2, matplotlib
"""

import gym
import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

N_STEP = 10
GAMMA = 0.9
ENTROPY_BETA = 0.005
MAX_EP = 3000

env = gym.make("Pendulum-v1")
N_S = env.observation_space.shape[0]
N_A = env.action_space.shape[0]
A_BOUND = float(env.action_space.high[0])


def to_tensor(x):
    return torch.from_numpy(np.array(x, dtype=np.float32))


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.pi_hidden = nn.Linear(N_S, 200)
        self.pi_mu = nn.Linear(200, N_A)
        self.pi_sigma = nn.Linear(200, N_A)
        self.v = nn.Sequential(nn.Linear(N_S, 100), nn.ReLU(), nn.Linear(100, 1))

    def forward(self, x):
        h = F.relu(self.pi_hidden(x))
        mu = A_BOUND * torch.tanh(self.pi_mu(h))
        sigma = F.softplus(self.pi_sigma(h)) + 1e-3
        return torch.distributions.Normal(mu, sigma), self.v(x)


net = ActorCritic()
optimizer = torch.optim.Adam(net.parameters(), lr=3e-4)
moving = []

for ep in range(MAX_EP):
    state, _ = env.reset()
    log_probs, values, entropies, rewards = [], [], [], []
    ep_reward = 0.0
    done = False
    while not done:
        dist, value = net(to_tensor(state))
        action = dist.sample()
        torque = action.detach().clamp(-A_BOUND, A_BOUND).numpy()
        state, reward, terminated, truncated, _ = env.step(torque)
        done = terminated or truncated
        ep_reward += reward

        log_probs.append(dist.log_prob(action).sum())
        entropies.append(dist.entropy().sum())
        values.append(value)
        rewards.append((reward + 8) / 8)  # roughly in [-1, 1]

        if len(rewards) == N_STEP or done:
            R = 0.0 if terminated else net(to_tensor(state))[1].item()
            targets = []
            for r in rewards[::-1]:
                R = r + GAMMA * R
                targets.append(R)
            targets.reverse()

            advantage = to_tensor(targets) - torch.cat(values)
            critic_loss = advantage.pow(2).mean()
            actor_loss = -(torch.stack(log_probs) * advantage.detach()).mean()
            loss = actor_loss + 0.5 * critic_loss - ENTROPY_BETA * torch.stack(entropies).mean()

            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            log_probs, values, entropies, rewards = [], [], [], []

    moving.append(0.95 * moving[-1] + 0.05 * ep_reward if moving else ep_reward)
    if ep % 10 == 0:
        print("Ep:", ep, "| moving reward: %.0f" % moving[-1])

plt.plot(moving)
plt.xlabel("Episode")
plt.ylabel("Moving average of the episode reward")
plt.show()

# Policy gradients from scratch, part 2: continuous actions
import gymnasium as gym
import matplotlib.pyplot as plt
import pandas as pd
import torch
import torch.nn as nn
from torch.distributions import Normal


class GaussianPolicy(nn.Module):
    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.shared = nn.Sequential(
            nn.Linear(n_inputs, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh()
        )
        self.mean = nn.Linear(32, n_outputs)
        self.std = nn.Sequential(nn.Linear(32, n_outputs), nn.Softplus())

    def forward(self, x):
        features = self.shared(x)
        return Normal(self.mean(features), self.std(features) + 1e-5)


class Reinforce:
    def __init__(self, n_inputs, n_outputs, lr=1e-3, gamma=0.99):
        self.policy = GaussianPolicy(n_inputs, n_outputs)
        self.optimizer = torch.optim.AdamW(self.policy.parameters(), lr=lr)
        self.gamma = gamma
        self.log_probs, self.rewards = [], []

    def act(self, observation):
        dist = self.policy(torch.tensor(observation, dtype=torch.float32))
        action = dist.sample()
        self.log_probs.append(dist.log_prob(action).sum())
        return action.detach().numpy()

    def finish_episode(self):
        # discounted reward-to-go
        g, returns = 0.0, []
        for r in reversed(self.rewards):
            g = r + self.gamma * g
            returns.insert(0, g)

        loss = 0
        for log_prob, g in zip(self.log_probs, returns):
            loss += -log_prob * g

        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.log_probs, self.rewards = [], []


env = gym.make("InvertedPendulum-v5")
n_episodes = 3000
results = {}

for seed in [0, 1, 2]:
    torch.manual_seed(seed)
    env.reset(seed=seed)
    agent = Reinforce(env.observation_space.shape[0], env.action_space.shape[0])
    totals = []
    for episode in range(n_episodes):
        obs, info = env.reset()
        done = False
        while not done:
            action = agent.act(obs).clip(env.action_space.low, env.action_space.high)
            obs, reward, terminated, truncated, info = env.step(action)
            agent.rewards.append(float(reward))
            done = terminated or truncated
        totals.append(sum(agent.rewards))
        agent.finish_episode()
        if (episode + 1) % 100 == 0:
            print(f"seed {seed} episode {episode + 1}: {sum(totals[-100:]) / 100:.1f}")
    results[f"seed {seed}"] = totals

pd.DataFrame(results).rolling(50).mean().plot(xlabel="episode", ylabel="return")
plt.show()

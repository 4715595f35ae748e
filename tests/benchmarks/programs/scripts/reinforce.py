import gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical

learning_rate = 0.005
gamma = 0.99
max_episodes = 2000

env = gym.make("CartPole-v0")
env.seed(42)
torch.manual_seed(42)


class PolicyNetwork(nn.Module):
    def __init__(self):
        super(PolicyNetwork, self).__init__()
        self.hidden = nn.Linear(4, 64)
        self.output = nn.Linear(64, 2)

    def forward(self, x):
        return F.softmax(self.output(F.relu(self.hidden(x))), dim=1)


def discount(rewards):
    out = []
    G = 0.0
    for r in reversed(rewards):
        G = r + gamma * G
        out.insert(0, G)
    out = torch.tensor(out, dtype=torch.float32)
    return (out - out.mean()) / (out.std(unbiased=False) + 1e-8)


policy = PolicyNetwork()
optimizer = torch.optim.Adam(policy.parameters(), lr=learning_rate)
totals = []

for episode in range(max_episodes):
    state = env.reset()
    log_probs, rewards = [], []
    while True:
        dist = Categorical(policy(torch.from_numpy(state).float().unsqueeze(0)))
        action = dist.sample()
        state, reward, done, _ = env.step(action.item())
        log_probs.append(dist.log_prob(action))
        rewards.append(reward)
        if done:
            break

    # make the actions that were followed by a high return more likely
    loss = -(torch.cat(log_probs) * discount(rewards)).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    totals.append(sum(rewards))
    average = np.mean(totals[-100:])
    if episode % 50 == 0:
        print("Episode {}: average reward {:.1f}".format(episode, average))
    if len(totals) >= 100 and average >= env.spec.reward_threshold:
        print("Solved in {} episodes!".format(episode))
        break

env.close()

# PPO in one page. Needs gym>=0.26
import gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

lr = 0.0005
gamma = 0.98
lam = 0.95
clip_eps = 0.15
n_epochs = 4
horizon = 64


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared = nn.Linear(4, 128)
        self.actor_head = nn.Linear(128, 2)
        self.critic_head = nn.Linear(128, 1)

    def probs(self, x):
        return F.softmax(self.actor_head(F.relu(self.shared(x))), dim=-1)

    def value(self, x):
        return self.critic_head(F.relu(self.shared(x)))


def improve(net, opt, segment):
    # a segment never spans two episodes
    s, a, r, s2, mask = (torch.tensor(np.vstack(col)).float() for col in zip(*segment))
    a = a.long()
    target = (r + gamma * net.value(s2) * mask).detach()
    errors = (target - net.value(s)).detach().flatten().tolist()
    gae, acc = [], 0.0
    for e in errors[::-1]:
        acc = e + gamma * lam * acc
        gae.append([acc])
    gae = torch.tensor(gae[::-1])
    old_logp = net.probs(s).gather(1, a).log().detach()

    for _ in range(n_epochs):
        logp = net.probs(s).gather(1, a).log()
        ratio = torch.exp(logp - old_logp)
        objective = torch.min(ratio * gae, ratio.clamp(1 - clip_eps, 1 + clip_eps) * gae)
        loss = -objective.mean() + F.smooth_l1_loss(net.value(s), target)
        opt.zero_grad()
        loss.backward()
        opt.step()


def main():
    env = gym.make("CartPole-v1")
    net = Net()
    opt = torch.optim.Adam(net.parameters(), lr=lr)
    total = 0.0

    for ep in range(1, 3001):
        obs, _ = env.reset()
        segment, done = [], False
        while not done:
            act = torch.multinomial(net.probs(torch.from_numpy(obs).float()), 1).item()
            obs2, rew, fell, timeout, _ = env.step(act)
            done = fell or timeout
            segment.append((obs, act, rew / 100.0, obs2, 0.0 if fell else 1.0))
            obs = obs2
            total += rew
            if done or len(segment) == horizon:
                improve(net, opt, segment)
                segment = []

        if ep % 25 == 0:
            print("episode {}, mean score {:.1f}".format(ep, total / 25))
            total = 0.0
    env.close()


if __name__ == "__main__":
    main()

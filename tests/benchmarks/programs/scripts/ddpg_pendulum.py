# DDPG on the inverted pendulum swing-up (gym 0.21)
import random
from collections import deque

import gym
import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

EPISODES = 200
GAMMA = 0.99
TAU = 0.005
LR_A = 5e-4
LR_C = 1e-3
BATCH = 64
MEMORY = 50000


class Actor(nn.Module):
    def __init__(self):
        super(Actor, self).__init__()
        self.fc1 = nn.Linear(3, 128)
        self.fc2 = nn.Linear(128, 64)
        self.out = nn.Linear(64, 1)

    def forward(self, s):
        h = F.relu(self.fc2(F.relu(self.fc1(s))))
        return 2 * torch.tanh(self.out(h))


class Critic(nn.Module):
    def __init__(self):
        super(Critic, self).__init__()
        self.fc_s = nn.Linear(3, 64)
        self.fc_a = nn.Linear(1, 64)
        self.fc = nn.Linear(128, 64)
        self.out = nn.Linear(64, 1)

    def forward(self, s, a):
        h = torch.cat([F.relu(self.fc_s(s)), F.relu(self.fc_a(a))], dim=1)
        return self.out(F.relu(self.fc(h)))


env = gym.make("Pendulum-v1")
env.seed(1)
torch.manual_seed(1)

actor, actor_t = Actor(), Actor()
critic, critic_t = Critic(), Critic()
actor_t.load_state_dict(actor.state_dict())
critic_t.load_state_dict(critic.state_dict())
opt_a = torch.optim.Adam(actor.parameters(), lr=LR_A)
opt_c = torch.optim.Adam(critic.parameters(), lr=LR_C)
memory = deque(maxlen=MEMORY)


def learn():
    s, a, r, s_, d = map(np.array, zip(*random.sample(memory, BATCH)))
    s, a, s_ = torch.FloatTensor(s), torch.FloatTensor(a), torch.FloatTensor(s_)
    r = torch.FloatTensor(r).unsqueeze(1)
    d = torch.FloatTensor(d).unsqueeze(1)

    y = r + GAMMA * (1 - d) * critic_t(s_, actor_t(s_))
    loss_c = F.smooth_l1_loss(critic(s, a), y.detach())
    opt_c.zero_grad()
    loss_c.backward()
    opt_c.step()

    loss_a = -critic(s, actor(s)).mean()
    opt_a.zero_grad()
    loss_a.backward()
    opt_a.step()

    for net, net_t in ((actor, actor_t), (critic, critic_t)):
        for p, p_t in zip(net.parameters(), net_t.parameters()):
            p_t.data.copy_(TAU * p.data + (1 - TAU) * p_t.data)


var = 1.0  # exploration noise
history = []
for ep in range(EPISODES):
    s = env.reset()
    done = False
    ep_r = 0
    while not done:
        # env.render()
        a = actor(torch.FloatTensor(s)).detach().numpy()
        a = np.clip(np.random.normal(a, var), -2, 2)
        s_, r, done, info = env.step(a)
        dead = done and not info.get("TimeLimit.truncated", False)
        memory.append((s, a, r / 10, s_, float(dead)))
        if len(memory) > 2000:
            var = max(var * 0.9995, 0.05)
            learn()
        s = s_
        ep_r += r
    history.append(ep_r)
    print("Episode: %i | Reward: %i | Explore: %.2f" % (ep, ep_r, var))

env.close()
plt.plot(history)
plt.xlabel("Episode")
plt.ylabel("Reward")
plt.show()

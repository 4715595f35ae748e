"""DQN in one loop: a deque of tuples, RMSprop, a Huber loss and a target copied now and then."""

import copy
import random
from collections import deque

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from rl_mind.check import Learned

ACTIONS = "discrete"
BATCH = 48
LEARN_AFTER = 200
SYNC_EVERY = 120


def train(task):
    random.seed(task.seed)
    torch.manual_seed(task.seed)
    env = gym.make(task.env)
    n_in, n_out = env.observation_space.shape[0], int(env.action_space.n)
    net = nn.Sequential(
        nn.Linear(n_in, 96), nn.ReLU(), nn.Linear(96, 48), nn.ReLU(), nn.Linear(48, n_out)
    )
    old_net = copy.deepcopy(net)
    opt = torch.optim.RMSprop(net.parameters(), lr=7e-4, alpha=0.95, eps=1e-3)
    memory = deque(maxlen=20_000)

    def replay():
        columns = zip(*random.sample(memory, BATCH), strict=True)
        s, a, r, s2, over = (torch.tensor(np.array(c), dtype=torch.float32) for c in columns)
        q = net(s).gather(1, a.long().unsqueeze(1)).squeeze(1)
        with torch.no_grad():
            best_next = old_net(s2).max(1)[0]
        y = r + task.gamma * best_next * (1 - over)
        loss = F.smooth_l1_loss(q, y)
        opt.zero_grad()
        loss.backward()
        opt.step()

    state, _ = env.reset(seed=task.seed)
    for t in range(1, task.steps + 1):
        eps = max(0.05, 1 - t / (0.4 * task.steps))
        if random.random() < eps:
            action = random.randrange(n_out)
        else:
            with torch.no_grad():
                action = net(torch.tensor(state)).argmax().item()
        new_state, reward, terminated, truncated, _ = env.step(action)
        memory.append((state.copy(), action, reward, new_state.copy(), terminated))
        state = new_state
        if terminated or truncated:
            state, _ = env.reset()
        if t > LEARN_AFTER and t % 2 == 0:
            replay()
        if t % SYNC_EVERY == 0:
            old_net.load_state_dict(net.state_dict())
    env.close()

    return Learned(
        act=lambda x: net(x).argmax(1),
        value=lambda x: net(x).max(1).values.detach(),
    )

"""DQN on one Gymnasium environment, with a deque for replay and hard target copies."""

import copy
import random
from collections import deque

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from rl_mind.check import Learned

ACTIONS = "discrete"

BATCH_SIZE = 64
LEARNING_STARTS = 200
TRAIN_EVERY = 2
TARGET_EVERY = 100


def learn(q_net, target_net, optimizer, memory, gamma):
    columns = zip(*random.sample(memory, BATCH_SIZE), strict=True)
    states, actions, rewards, next_states, dones = (
        torch.tensor(np.array(column), dtype=torch.float32) for column in columns
    )
    q = q_net(states).gather(1, actions.long().unsqueeze(1)).squeeze(1)
    with torch.no_grad():
        next_q = target_net(next_states).max(dim=1).values
        target = rewards + gamma * next_q * (1 - dones)
    loss = ((q - target) ** 2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(task):
    random.seed(task.seed)
    torch.manual_seed(task.seed)
    env = gym.make(task.env)
    n_actions = int(env.action_space.n)
    q_net = nn.Sequential(
        nn.Linear(env.observation_space.shape[0], 64),
        nn.ReLU(),
        nn.Linear(64, 64),
        nn.ReLU(),
        nn.Linear(64, n_actions),
    )
    target_net = copy.deepcopy(q_net)
    optimizer = torch.optim.Adam(q_net.parameters(), lr=1e-3)
    memory = deque(maxlen=20_000)

    state, _ = env.reset(seed=task.seed)
    for step in range(1, task.steps + 1):
        epsilon = max(0.05, 1 - step / (0.4 * task.steps))
        if random.random() < epsilon:
            action = random.randrange(n_actions)
        else:
            with torch.no_grad():
                action = q_net(torch.tensor(state)).argmax().item()
        next_state, reward, terminated, truncated, _ = env.step(action)
        memory.append((state, action, reward, next_state, terminated))
        state = next_state
        if terminated or truncated:
            state, _ = env.reset()

        if len(memory) >= LEARNING_STARTS and step % TRAIN_EVERY == 0:
            learn(q_net, target_net, optimizer, memory, task.gamma)
        if step % TARGET_EVERY == 0:
            target_net.load_state_dict(q_net.state_dict())
    env.close()

    @torch.no_grad()
    def act(obs):
        return q_net(obs).argmax(dim=1)

    @torch.no_grad()
    def value(obs):
        return q_net(obs).max(dim=1).values

    return Learned(act=act, value=value)

import copy
import random
from collections import deque, namedtuple

import numpy as np
import torch
import torch.nn.functional as F
from model import Actor, Critic

BUFFER_SIZE = int(1e6)
BATCH_SIZE = 64
GAMMA = 0.99
TAU = 1e-3
LR_ACTOR = 1e-4
LR_CRITIC = 1e-3

device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
Transition = namedtuple("Transition", "state action reward next_state done")


class OUNoise:
    def __init__(self, size, theta=0.15, sigma=0.35):
        self.size, self.theta, self.sigma = size, theta, sigma
        self.reset()

    def reset(self):
        self.x = np.zeros(self.size)

    def __call__(self):
        self.x = (1 - self.theta) * self.x + self.sigma * np.random.randn(self.size)
        return self.x


class Agent:
    def __init__(self, state_size, action_size):
        self.actor = Actor(state_size, action_size).to(device)
        self.critic = Critic(state_size, action_size).to(device)
        self.actor_target = copy.deepcopy(self.actor)
        self.critic_target = copy.deepcopy(self.critic)
        self.actor_opt = torch.optim.Adam(self.actor.parameters(), lr=LR_ACTOR)
        self.critic_opt = torch.optim.Adam(self.critic.parameters(), lr=LR_CRITIC)
        self.noise = OUNoise(action_size)
        self.memory = deque(maxlen=BUFFER_SIZE)

    def act(self, state, eps=0.0):
        with torch.no_grad():
            action = self.actor(torch.from_numpy(state).float().to(device)).cpu().numpy()
        return np.clip(action + eps * self.noise(), -1, 1)

    def step(self, *transition):
        self.memory.append(Transition(*transition))
        if len(self.memory) > BATCH_SIZE:
            self.learn(random.sample(self.memory, BATCH_SIZE))

    def learn(self, batch):
        states, actions, rewards, next_states, dones = (
            torch.from_numpy(np.vstack(column)).float().to(device) for column in zip(*batch)
        )

        # ----- critic -----
        with torch.no_grad():
            q_next = self.critic_target(next_states, self.actor_target(next_states))
        critic_loss = F.mse_loss(
            self.critic(states, actions), rewards + GAMMA * q_next * (1 - dones)
        )
        self.critic_opt.zero_grad()
        critic_loss.backward()
        self.critic_opt.step()

        # ----- actor -----
        actor_loss = -self.critic(states, self.actor(states)).mean()
        self.actor_opt.zero_grad()
        actor_loss.backward()
        self.actor_opt.step()

        self.blend(self.critic, self.critic_target)
        self.blend(self.actor, self.actor_target)

    @staticmethod
    def blend(source, target):
        weights = target.state_dict()
        for name, value in source.state_dict().items():
            weights[name] = TAU * value + (1 - TAU) * weights[name]
        target.load_state_dict(weights)

import copy
import random
from collections import deque, namedtuple

import numpy as np
import torch
import torch.nn.functional as F

from model import QNet

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
Step = namedtuple("Step", "state action reward next_state terminal")


class DoubleDQNAgent:
    """Double DQN with a slowly moving target network."""

    def __init__(self, n_inputs, n_actions, gamma=0.99, lr=5e-4, tau=1e-3, batch_size=64):
        self.n_actions = n_actions
        self.gamma = gamma
        self.tau = tau
        self.batch_size = batch_size
        self.online = QNet(n_inputs, n_actions).to(DEVICE)
        self.target = copy.deepcopy(self.online)
        self.optimizer = torch.optim.Adam(self.online.parameters(), lr=lr)
        self.replay = deque(maxlen=100_000)
        self.n_steps = 0

    def act(self, state, eps=0.0):
        if random.random() < eps:
            return random.randrange(self.n_actions)
        with torch.no_grad():
            values = self.online(torch.from_numpy(state).float().unsqueeze(0).to(DEVICE))
        return int(np.argmax(values.cpu().numpy()))

    def observe(self, *step):
        """Remember a step, and learn on every fourth one."""
        self.replay.append(Step(*step))
        self.n_steps += 1
        if self.n_steps % 4 == 0 and len(self.replay) > self.batch_size:
            self.learn()

    def learn(self):
        columns = zip(*random.sample(self.replay, self.batch_size))
        states, actions, rewards, next_states, terminals = (
            torch.from_numpy(np.vstack(c)).float().to(DEVICE) for c in columns
        )
        with torch.no_grad():
            best = self.online(next_states).argmax(1, keepdim=True)
            future = self.target(next_states).gather(1, best)
            targets = rewards + self.gamma * future * (1 - terminals)
        loss = F.mse_loss(self.online(states).gather(1, actions.long()), targets)

        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

        for t, o in zip(self.target.parameters(), self.online.parameters()):
            t.data.copy_(self.tau * o.data + (1 - self.tau) * t.data)

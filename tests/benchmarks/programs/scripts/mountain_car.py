"""
Getting the car up the hill with a DQN.

Tested with gym 0.21
"""

import gym
import numpy as np
import torch as T
import torch.nn as nn
import torch.nn.functional as F


class Network(nn.Module):
    def __init__(self, n_states, n_actions):
        super(Network, self).__init__()
        self.fc1 = nn.Linear(n_states, 128)
        self.fc2 = nn.Linear(128, 64)
        self.fc3 = nn.Linear(64, n_actions)

    def forward(self, x):
        x = F.relu(self.fc1(x))
        x = F.relu(self.fc2(x))
        return self.fc3(x)


class Brain(object):
    def __init__(self, n_states, n_actions, lr, gamma, mem_size, batch_size, replace_iter):
        self.n_states, self.n_actions = n_states, n_actions
        self.gamma, self.batch_size, self.replace_iter = gamma, batch_size, replace_iter
        self.epsilon = 1.0
        self.q_eval = Network(n_states, n_actions)
        self.q_next = Network(n_states, n_actions)
        self.optimizer = T.optim.Adam(self.q_eval.parameters(), lr=lr)
        # one row is [s, s_, a, r, terminal]
        self.table = np.zeros((mem_size, 2 * n_states + 3), dtype=np.float32)
        self.stored = 0
        self.updates = 0

    def choose_action(self, s):
        if np.random.uniform() > self.epsilon:
            values = self.q_eval.forward(T.FloatTensor(s).unsqueeze(0))
            return T.argmax(values).item()
        return np.random.randint(self.n_actions)

    def remember(self, s, a, r, s_, terminal):
        self.table[self.stored % len(self.table)] = np.concatenate([s, s_, [a, r, terminal]])
        self.stored += 1

    def learn(self):
        if self.stored < 1000:
            return
        if self.updates % self.replace_iter == 0:
            self.q_next.load_state_dict(self.q_eval.state_dict())
        self.updates += 1

        rows = np.random.choice(min(self.stored, len(self.table)), self.batch_size)
        batch = T.tensor(self.table[rows])
        n = self.n_states
        states, states_ = batch[:, :n], batch[:, n : 2 * n]
        actions, rewards, terminals = batch[:, -3].long(), batch[:, -2], batch[:, -1].bool()

        predicted = self.q_eval.forward(states)[T.arange(self.batch_size), actions]
        ahead = T.max(self.q_next.forward(states_).detach(), dim=1)[0]
        ahead[terminals] = 0.0
        loss = F.mse_loss(predicted, rewards + self.gamma * ahead)

        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.epsilon = max(self.epsilon - 2e-5, 0.02)


if __name__ == "__main__":
    env = gym.make("MountainCar-v0")
    env.seed(1)
    brain = Brain(
        env.observation_space.shape[0],
        env.action_space.n,
        lr=0.001,
        gamma=0.99,
        mem_size=50000,
        batch_size=64,
        replace_iter=300,
    )
    n_games = 1500
    scores = []

    for i in range(n_games):
        s = env.reset()
        score, done = 0, False
        while not done:
            # env.render()
            a = brain.choose_action(s)
            s_, r, done, info = env.step(a)
            # running out of the 200 steps is not the same as reaching the flag
            at_flag = done and not info.get("TimeLimit.truncated", False)
            brain.remember(s, a, r, s_, at_flag)
            brain.learn()
            score += r
            s = s_
        scores.append(score)
        print("game", i, "score %.0f" % score, "average %.1f" % np.mean(scores[-100:]))

    T.save(brain.q_eval, "mountain_car.pkl")

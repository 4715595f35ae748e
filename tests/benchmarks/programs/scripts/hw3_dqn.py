# Homework 3, question 2: deep Q-learning on CartPole
import random
from collections import deque

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn as nn

EPISODES = 500
GAMMA = 0.99
BATCH = 64
SYNC_EVERY = 10  # episodes


def build_net():
    return nn.Sequential(
        nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)
    )


env = gym.make("CartPole-v1")
q_net = build_net()
target_net = build_net()
target_net.load_state_dict(q_net.state_dict())
optimizer = torch.optim.Adam(q_net.parameters(), lr=1e-3)
criterion = nn.MSELoss()
memory = deque(maxlen=10000)
epsilon = 1.0
scores = []

for episode in range(EPISODES):
    state, _ = env.reset()
    score = 0
    done = False
    while not done:
        if random.random() < epsilon:
            action = env.action_space.sample()
        else:
            with torch.no_grad():
                action = q_net(torch.FloatTensor(state)).argmax().item()

        next_state, reward, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
        memory.append((state, action, reward, next_state, terminated))
        state = next_state
        score += reward

        if len(memory) >= BATCH:
            s, a, r, s2, d = zip(*random.sample(memory, BATCH))
            s = torch.FloatTensor(np.array(s))
            a = torch.LongTensor(a)
            r = torch.FloatTensor(r)
            s2 = torch.FloatTensor(np.array(s2))
            d = torch.FloatTensor(d)

            q = q_net(s).gather(1, a.unsqueeze(1)).squeeze(1)
            y = r + GAMMA * target_net(s2).max(1)[0].detach() * (1 - d)
            loss = criterion(q, y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    epsilon = max(0.01, epsilon * 0.99)
    if episode % SYNC_EVERY == 0:
        target_net.load_state_dict(q_net.state_dict())
    scores.append(score)
    print(f"episode {episode}  score {score}  epsilon {epsilon:.2f}")

env.close()
plt.plot(scores, alpha=0.4, label="score")
plt.plot(np.convolve(scores, np.ones(20) / 20, mode="valid"), label="moving average")
plt.xlabel("Episode")
plt.legend()
plt.savefig("q2_learning_curve.png")
plt.show()

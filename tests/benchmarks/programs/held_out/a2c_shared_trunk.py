"""Discrete A2C with a shared trunk, five-step returns and RMSprop, on eight vector copies."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

from rl_mind.check import Learned

ACTIONS = "discrete"
WORKERS = 8
HORIZON = 5


class ActorCritic(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(inputs, 128), nn.Tanh())
        self.actor = nn.Linear(128, outputs)
        self.critic = nn.Linear(128, 1)

    def forward(self, x):
        features = self.trunk(torch.as_tensor(x))
        probs = torch.softmax(self.actor(features), dim=-1)
        return probs, self.critic(features).squeeze(-1)


def train(task):
    torch.manual_seed(task.seed)
    envs = gym.make_vec(
        task.env,
        num_envs=WORKERS,
        vectorization_mode="sync",
        vector_kwargs={"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP},
    )
    model = ActorCritic(envs.single_observation_space.shape[0], int(envs.single_action_space.n))
    optimizer = torch.optim.RMSprop(model.parameters(), lr=2e-3, eps=1e-5)
    n_updates = task.steps // (WORKERS * HORIZON)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, n_updates)

    states, _ = envs.reset(seed=task.seed)
    for _ in range(n_updates):
        log_probs, values, entropies, rewards, masks = [], [], [], [], []
        for _ in range(HORIZON):
            probs, value = model(states)
            dist = Categorical(probs)
            actions = dist.sample()
            states, reward, terminated, truncated, info = envs.step(actions.numpy())
            reward = torch.tensor(reward, dtype=torch.float32)
            for i in np.flatnonzero(truncated & ~terminated):
                reward[i] += task.gamma * model(info["final_obs"][i][None])[1].item()
            log_probs.append(dist.log_prob(actions))
            entropies.append(dist.entropy())
            values.append(value)
            rewards.append(reward)
            masks.append(torch.tensor(~(terminated | truncated)))

        running = model(states)[1].detach()
        returns = torch.zeros(HORIZON, WORKERS)
        for t in reversed(range(HORIZON)):
            running = rewards[t] + task.gamma * running * masks[t]
            returns[t] = running

        advantage = returns - torch.stack(values)
        actor_loss = -(torch.stack(log_probs) * advantage.detach()).mean()
        critic_loss = advantage.pow(2).mean()
        loss = actor_loss + 0.5 * critic_loss - 0.02 * torch.stack(entropies).mean()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    envs.close()

    return Learned(act=lambda x: model(x)[0].argmax(-1), value=lambda x: model(x)[1].detach())

"""A2C with n-step returns and RMSprop, on a list of environments stepped in turn."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

from rl_mind.check import Learned

ACTIONS = "discrete"

WORKERS = 4
N_STEPS = 5
VALUE_COEF = 0.5
ENTROPY_COEF = 0.02


class ActorCritic(nn.Module):
    def __init__(self, n_inputs, n_actions):
        super().__init__()
        self.actor = nn.Sequential(nn.Linear(n_inputs, 64), nn.Tanh(), nn.Linear(64, n_actions))
        self.critic = nn.Sequential(nn.Linear(n_inputs, 128), nn.ReLU(), nn.Linear(128, 1))

    def probs(self, x):
        return torch.softmax(self.actor(x), dim=-1)

    def value(self, x):
        return self.critic(x).squeeze(-1)


def step_all(envs, actions, model, gamma):
    """Step every worker. At a time limit, the value of what was cut off joins the reward."""
    states, rewards, masks = [], [], []
    for env, action in zip(envs, actions.tolist(), strict=True):
        state, reward, terminated, truncated, _ = env.step(action)
        if truncated and not terminated:
            reward = reward + gamma * model.value(torch.tensor(state)).item()
        done = terminated or truncated
        if done:
            state, _ = env.reset()
        states.append(state)
        rewards.append(float(reward))
        masks.append(0.0 if done else 1.0)
    return torch.tensor(np.array(states)), torch.tensor(rewards), torch.tensor(masks)


def n_step_returns(last_value, rewards, masks, gamma):
    returns = torch.zeros(len(rewards), WORKERS)
    running = last_value
    for t in reversed(range(len(rewards))):
        running = rewards[t] + gamma * masks[t] * running
        returns[t] = running
    return returns


def train(task):
    torch.manual_seed(task.seed)
    envs = [gym.make(task.env) for _ in range(WORKERS)]
    model = ActorCritic(envs[0].observation_space.shape[0], int(envs[0].action_space.n))
    optimizer = torch.optim.RMSprop(model.parameters(), lr=2e-3, eps=1e-5)
    n_updates = task.steps // (WORKERS * N_STEPS)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.05, n_updates)
    starts = [env.reset(seed=task.seed + i)[0] for i, env in enumerate(envs)]
    state = torch.tensor(np.array(starts))

    for _ in range(n_updates):
        log_probs, values, rewards, masks, entropies = [], [], [], [], []
        for _ in range(N_STEPS):
            dist = Categorical(model.probs(state))
            action = dist.sample()
            log_probs.append(dist.log_prob(action))
            entropies.append(dist.entropy())
            values.append(model.value(state))
            state, reward, mask = step_all(envs, action, model, task.gamma)
            rewards.append(reward)
            masks.append(mask)

        returns = n_step_returns(model.value(state).detach(), rewards, masks, task.gamma)
        advantage = returns.flatten() - torch.cat(values)
        actor_loss = -(torch.cat(log_probs) * advantage.detach()).mean()
        critic_loss = advantage.pow(2).mean()
        loss = actor_loss + VALUE_COEF * critic_loss - ENTROPY_COEF * torch.cat(entropies).mean()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        schedule.step()

    for env in envs:
        env.close()
    return Learned(
        act=lambda obs: model.probs(obs).argmax(dim=-1),
        value=lambda obs: model.value(obs).detach(),
    )

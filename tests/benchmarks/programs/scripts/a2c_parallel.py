"""Synchronous advantage actor-critic with several landers at once."""

from collections import deque

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn

config = {
    "env_id": "LunarLander-v3",
    "n_envs": 8,
    "n_steps": 16,
    "n_updates": 8000,
    "gamma": 0.995,
    "lr": 7e-4,
    "value_coef": 0.5,
    "entropy_coef": 0.01,
}


def mlp(n_in, n_out):
    return nn.Sequential(
        nn.Linear(n_in, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, n_out)
    )


class A2C(nn.Module):
    def __init__(self, n_obs, n_act):
        super().__init__()
        self.pi = mlp(n_obs, n_act)
        self.v = mlp(n_obs, 1)

    def forward(self, obs):
        x = torch.as_tensor(obs, dtype=torch.float32)
        return torch.distributions.Categorical(logits=self.pi(x)), self.v(x).squeeze(-1)


envs = gym.make_vec(config["env_id"], num_envs=config["n_envs"], vectorization_mode="sync")
envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
model = A2C(envs.single_observation_space.shape[0], envs.single_action_space.n)
optimizer = torch.optim.RMSprop(model.parameters(), lr=config["lr"], eps=1e-5)
T, N = config["n_steps"], config["n_envs"]
recent = deque(maxlen=50)

obs, _ = envs.reset(seed=7)
resetting = np.zeros(N, dtype=bool)  # the step after an episode's end only resets that env

for update in range(1, config["n_updates"] + 1):
    log_probs, entropies, values, rewards, alive, ended, real = (
        torch.zeros(T, N) for _ in range(7)
    )

    for t in range(T):
        dist, values[t] = model(obs)
        action = dist.sample()
        log_probs[t], entropies[t] = dist.log_prob(action), dist.entropy()
        obs, reward, terminated, truncated, info = envs.step(action.numpy())

        rewards[t] = torch.from_numpy(reward)
        alive[t] = torch.from_numpy(~terminated)
        real[t] = torch.from_numpy(~resetting)
        resetting = terminated | truncated
        ended[t] = torch.from_numpy(resetting)
        if "episode" in info:
            recent.extend(info["episode"]["r"][info["_episode"]])

    with torch.no_grad():
        _, last_value = model(obs)
        next_values = torch.cat([values[1:], last_value[None]])
        returns = torch.zeros(T, N)
        R = last_value
        for t in reversed(range(T)):
            R = torch.where(ended[t] > 0, next_values[t], R)
            R = rewards[t] + config["gamma"] * alive[t] * R
            returns[t] = R

    keep = real.bool()
    advantages = (returns - values)[keep]
    policy_loss = -(log_probs[keep] * advantages.detach()).mean()
    loss = policy_loss + config["value_coef"] * advantages.pow(2).mean()
    loss = loss - config["entropy_coef"] * entropies[keep].mean()

    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    optimizer.step()

    if update % 100 == 0 and recent:
        print(f"update {update}, {update * T * N} steps, mean return {np.mean(recent):.1f}")

envs.close()
torch.save(model.state_dict(), "a2c_lander.pt")

"""The network and the data that every library is given."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

BATCH = 256
OBS_DIM, ACTION_DIM = 3, 1  # Pendulum's.


def mlp(inputs, outputs):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs)
    )


def sample_categorical(logits):
    """An action per row, `[B]`, and its log-probability."""
    log_probs = logits.log_softmax(-1)
    action = torch.multinomial(log_probs.exp(), 1)
    return action.squeeze(-1), log_probs.gather(-1, action).squeeze(-1)


def random_actions(name, num_envs):
    """The batches of actions that one call of a stepping workload plays."""
    space = gym.vector.utils.batch_space(gym.make(name).action_space, num_envs)
    space.seed(0)
    return [space.sample() for _ in range(np.clip(1024 // num_envs, 16, 100))]


def random_rows(n):
    """`obs`, `action`, `reward`, `next_obs` and `terminated` of `n` transitions."""
    floats = [torch.rand(n, *shape) for shape in ([OBS_DIM], [ACTION_DIM], [], [OBS_DIM])]
    return *floats, torch.zeros(n, dtype=torch.bool)


def stepping(env, actions):
    """Resets `env`; returns a workload that plays the actions."""
    env.reset()

    def run():
        for batch in actions:
            env.step(batch)
        return len(actions)

    return run

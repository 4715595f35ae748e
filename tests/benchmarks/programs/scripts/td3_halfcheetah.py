"""Single-file TD3 with a few parallel environments."""

import time
from copy import deepcopy
from dataclasses import asdict, dataclass

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
import tyro
import wandb
from torch import nn


@dataclass
class Config:
    env_id: str = "HalfCheetah-v5"
    seed: int = 1
    num_envs: int = 4
    total_timesteps: int = 1_000_000
    learning_starts: int = 25_000
    buffer_size: int = 1_000_000
    batch_size: int = 256
    lr: float = 3e-4
    gamma: float = 0.99
    tau: float = 0.005
    actor_every: int = 2
    explore_std: float = 0.1
    smooth_std: float = 0.2
    smooth_clip: float = 0.5


def make_net(d_in: int, d_out: int, width: int = 256) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(d_in, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, d_out),
    )


class TwinQ(nn.Module):
    def __init__(self, obs_dim: int, act_dim: int):
        super().__init__()
        self.a = make_net(obs_dim + act_dim, 1)
        self.b = make_net(obs_dim + act_dim, 1)

    def forward(self, obs, act):
        x = torch.cat([obs, act], -1)
        return self.a(x).squeeze(-1), self.b(x).squeeze(-1)


class Replay:
    def __init__(self, size: int, obs_dim: int, act_dim: int):
        shapes = [(obs_dim,), (act_dim,), (), (obs_dim,), ()]
        self.arrays = [np.zeros((size, *s), dtype=np.float32) for s in shapes]
        self.size, self.n = size, 0

    def add(self, *row):
        for array, value in zip(self.arrays, row):
            array[self.n % self.size] = value
        self.n += 1

    def sample(self, batch_size: int, device):
        idx = np.random.randint(min(self.n, self.size), size=batch_size)
        return [torch.as_tensor(array[idx], device=device) for array in self.arrays]


def train(cfg: Config):
    wandb.init(project="td3-mujoco", name=f"{cfg.env_id}-s{cfg.seed}", config=asdict(cfg))
    np.random.seed(cfg.seed)
    torch.manual_seed(cfg.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"

    envs = gym.make_vec(cfg.env_id, num_envs=cfg.num_envs, vectorization_mode="sync")
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    obs_dim = envs.single_observation_space.shape[0]
    act_dim = envs.single_action_space.shape[0]
    low, high = envs.single_action_space.low, envs.single_action_space.high

    actor = make_net(obs_dim, act_dim).append(nn.Tanh()).to(device)
    critic = TwinQ(obs_dim, act_dim).to(device)
    actor_ema, critic_ema = deepcopy(actor), deepcopy(critic)
    actor_opt = torch.optim.Adam(actor.parameters(), lr=cfg.lr)
    critic_opt = torch.optim.Adam(critic.parameters(), lr=cfg.lr)
    replay = Replay(cfg.buffer_size, obs_dim, act_dim)

    obs, _ = envs.reset(seed=cfg.seed)
    resetting = np.zeros(cfg.num_envs, dtype=bool)
    updates, start = 0, time.time()
    for step in range(0, cfg.total_timesteps, cfg.num_envs):
        # the agent works in [-1, 1]
        if step < cfg.learning_starts:
            act = np.random.uniform(-1, 1, (cfg.num_envs, act_dim))
        else:
            with torch.no_grad():
                act = actor(torch.as_tensor(obs, dtype=torch.float32, device=device)).cpu().numpy()
            act = np.clip(act + cfg.explore_std * np.random.randn(*act.shape), -1, 1)
        next_obs, rew, term, trunc, info = envs.step(low + (act + 1) / 2 * (high - low))

        for i in range(cfg.num_envs):
            if not resetting[i]:
                replay.add(obs[i], act[i], rew[i], next_obs[i], term[i])
        resetting = term | trunc
        obs = next_obs

        if "episode" in info:
            ret = info["episode"]["r"][info["_episode"]].mean()
            print(f"step={step} return={ret:.1f}")
            wandb.log({"return": ret, "sps": step / (time.time() - start)}, step=step)

        if step < cfg.learning_starts:
            continue
        for _ in range(cfg.num_envs):
            o, a, r, o2, d = replay.sample(cfg.batch_size, device)
            with torch.no_grad():
                eps = (torch.randn_like(a) * cfg.smooth_std).clamp(
                    -cfg.smooth_clip, cfg.smooth_clip
                )
                a2 = (actor_ema(o2) + eps).clamp(-1, 1)
                y = r + cfg.gamma * (1 - d) * torch.minimum(*critic_ema(o2, a2))
            qa, qb = critic(o, a)
            critic_loss = F.mse_loss(qa, y) + F.mse_loss(qb, y)
            critic_opt.zero_grad()
            critic_loss.backward()
            critic_opt.step()
            updates += 1

            if updates % cfg.actor_every == 0:
                actor_loss = -critic(o, actor(o))[0].mean()
                actor_opt.zero_grad()
                actor_loss.backward()
                actor_opt.step()
                with torch.no_grad():
                    for online, ema in ((actor, actor_ema), (critic, critic_ema)):
                        for p, p_ema in zip(online.parameters(), ema.parameters()):
                            p_ema.lerp_(p, cfg.tau)
            if updates % 1000 == 0:
                wandb.log({"critic_loss": critic_loss.item(), "q": qa.mean().item()}, step=step)

    torch.save(actor.state_dict(), f"td3_{cfg.env_id}_{cfg.seed}.pt")
    envs.close()
    wandb.finish()


if __name__ == "__main__":
    train(tyro.cli(Config))

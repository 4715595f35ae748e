"""Double DQN that collects from a batch of environments."""

from __future__ import annotations

import copy
import logging
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import tyro
import wandb
from torch import nn

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Config:
    env_id: str = "CartPole-v1"
    num_envs: int = 8
    total_steps: int = 400_000
    learning_starts: int = 5_000
    capacity: int = 100_000
    batch_size: int = 256
    lr: float = 5e-4
    discount: float = 0.99
    polyak: float = 0.995
    eps_final: float = 0.05
    eps_steps: int = 80_000
    seed: int = 0
    out: Path = Path("outputs")


class Replay:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.data: dict[str, torch.Tensor] = {}
        self.seen = 0

    def extend(self, keep: np.ndarray, **fields: np.ndarray) -> None:
        slots = (self.seen + torch.arange(int(keep.sum()))) % self.capacity
        for key, value in fields.items():
            if key not in self.data:
                self.data[key] = torch.zeros(self.capacity, *value.shape[1:])
            self.data[key][slots] = torch.as_tensor(value[keep], dtype=torch.float32)
        self.seen += len(slots)

    def sample(self, n: int) -> dict[str, torch.Tensor]:
        idx = torch.randint(min(self.seen, self.capacity), (n,))
        return {key: value[idx] for key, value in self.data.items()}


def td_loss(q: nn.Module, q_targ: nn.Module, batch: dict, discount: float) -> torch.Tensor:
    with torch.no_grad():
        greedy = q(batch["next_obs"]).argmax(-1, keepdim=True)
        bootstrap = q_targ(batch["next_obs"]).gather(-1, greedy).squeeze(-1)
        target = batch["reward"] + discount * (1 - batch["done"]) * bootstrap
    chosen = q(batch["obs"]).gather(-1, batch["action"].long()[:, None]).squeeze(-1)
    return nn.functional.huber_loss(chosen, target)


def train(cfg: Config) -> None:
    wandb.init(project="dqn-scaling", config=vars(cfg), mode="offline")
    rng = np.random.default_rng(cfg.seed)
    torch.manual_seed(cfg.seed)
    envs = gym.vector.SyncVectorEnv([lambda: gym.make(cfg.env_id) for _ in range(cfg.num_envs)])
    (obs_dim,), n_actions = envs.single_observation_space.shape, envs.single_action_space.n

    q = nn.Sequential(
        nn.Linear(obs_dim, 128),
        nn.LayerNorm(128),
        nn.ReLU(),
        nn.Linear(128, 128),
        nn.ReLU(),
        nn.Linear(128, n_actions),
    )
    q_targ = copy.deepcopy(q)
    optimizer = torch.optim.AdamW(q.parameters(), lr=cfg.lr)
    replay = Replay(cfg.capacity)

    obs, _ = envs.reset(seed=cfg.seed)
    autoreset = np.zeros(cfg.num_envs, dtype=bool)
    running, finished = np.zeros(cfg.num_envs), []
    for step in range(0, cfg.total_steps, cfg.num_envs):
        eps = max(cfg.eps_final, 1 - step / cfg.eps_steps)
        with torch.no_grad():
            best = q(torch.as_tensor(obs, dtype=torch.float32)).argmax(-1).numpy()
        explore = rng.random(cfg.num_envs) < eps
        action = np.where(explore, rng.integers(n_actions, size=cfg.num_envs), best)

        next_obs, reward, term, trunc, _ = envs.step(action)
        replay.extend(
            ~autoreset, obs=obs, action=action, reward=reward, next_obs=next_obs, done=term
        )
        obs, autoreset = next_obs, term | trunc

        running += reward
        finished.extend(running[autoreset])
        running[autoreset] = 0.0

        if step < cfg.learning_starts:
            continue
        loss = td_loss(q, q_targ, replay.sample(cfg.batch_size), cfg.discount)
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            for p, p_targ in zip(q.parameters(), q_targ.parameters()):
                p_targ.lerp_(p, 1 - cfg.polyak)

        if step % 4000 == 0 and finished:
            mean_return = np.mean(finished[-20:])
            wandb.log({"return": mean_return, "loss": loss.item(), "epsilon": eps}, step=step)
            log.info("step %d return %.1f", step, mean_return)

    cfg.out.mkdir(parents=True, exist_ok=True)
    torch.save({"q": q.state_dict(), "step": step}, cfg.out / "final.pt")
    envs.close()
    wandb.finish()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    train(tyro.cli(Config))

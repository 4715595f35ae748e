import time
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import tyro
from torch.utils.tensorboard import SummaryWriter


@dataclass
class Args:
    env_id: str = "HalfCheetah-v5"
    seed: int = 1
    total_timesteps: int = 2_000_000
    num_envs: int = 8
    num_steps: int = 512
    """rollout length per environment"""
    learning_rate: float = 3e-4
    gamma: float = 0.99
    gae_lambda: float = 0.95
    epochs: int = 10
    minibatch_size: int = 128
    clip: float = 0.2
    vf_coef: float = 0.5
    max_grad_norm: float = 0.5


def build_env(args):
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(args.env_id))
    env = gym.wrappers.ClipAction(env)
    env = gym.wrappers.NormalizeObservation(env)
    env = gym.wrappers.NormalizeReward(env, gamma=args.gamma)
    return gym.wrappers.ClipReward(env, -10, 10)


def tower(n_in, n_out, out_gain):
    layers = [nn.Linear(n_in, 64), nn.Linear(64, 64), nn.Linear(64, n_out)]
    for layer, gain in zip(layers, (2**0.5, 2**0.5, out_gain)):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


class Agent(nn.Module):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.mean = tower(obs_dim, act_dim, 0.01)
        self.log_std = nn.Parameter(torch.zeros(act_dim))
        self.critic = tower(obs_dim, 1, 1.0)

    def dist(self, x):
        return torch.distributions.Normal(self.mean(x), self.log_std.exp())

    def value(self, x):
        return self.critic(x).squeeze(-1)


if __name__ == "__main__":
    args = tyro.cli(Args)
    run_dir = f"runs/{args.env_id}_ppo_{args.seed}_{int(time.time())}"
    writer = SummaryWriter(run_dir)
    torch.manual_seed(args.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def tensor(x):
        return torch.tensor(x, dtype=torch.float32, device=device)

    envs = gym.vector.SyncVectorEnv(
        [lambda: build_env(args)] * args.num_envs,
        autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
    )
    obs_dim = envs.single_observation_space.shape[0]
    act_dim = envs.single_action_space.shape[0]
    agent = Agent(obs_dim, act_dim).to(device)
    optimizer = torch.optim.Adam(agent.parameters(), lr=args.learning_rate, eps=1e-5)

    T, N = args.num_steps, args.num_envs
    observations = torch.zeros(T, N, obs_dim, device=device)
    actions = torch.zeros(T, N, act_dim, device=device)
    logprobs, rewards, dones = (torch.zeros(T, N, device=device) for _ in range(3))
    values = torch.zeros(T + 1, N, device=device)

    obs = tensor(envs.reset(seed=args.seed)[0])
    global_step = 0
    num_updates = args.total_timesteps // (T * N)
    for update in range(num_updates):
        optimizer.param_groups[0]["lr"] = args.learning_rate * (1 - update / num_updates)

        with torch.no_grad():
            for t in range(T):
                global_step += N
                dist = agent.dist(obs)
                action = dist.sample()
                observations[t] = obs
                actions[t] = action
                logprobs[t] = dist.log_prob(action).sum(-1)
                values[t] = agent.value(obs)

                next_obs, reward, terminated, truncated, infos = envs.step(action.cpu().numpy())
                rewards[t] = tensor(reward)
                dones[t] = tensor(terminated | truncated)
                for i in np.flatnonzero(truncated & ~terminated):
                    rewards[t, i] += args.gamma * agent.value(tensor(infos["final_obs"][i]))
                obs = tensor(next_obs)

                if "final_info" in infos:
                    final = infos["final_info"]
                    for ret in final["episode"]["r"][final["_episode"]]:
                        print(f"global_step={global_step}, return={ret:.1f}")
                        writer.add_scalar("charts/return", ret, global_step)

            values[T] = agent.value(obs)
            advantages = torch.zeros_like(rewards)
            gae = 0
            for t in reversed(range(T)):
                alive = 1.0 - dones[t]
                delta = rewards[t] + args.gamma * alive * values[t + 1] - values[t]
                gae = delta + args.gamma * args.gae_lambda * alive * gae
                advantages[t] = gae
            returns = advantages + values[:T]

        batch = [x.flatten(0, 1) for x in (observations, actions, logprobs, advantages, returns)]
        for epoch in range(args.epochs):
            for idx in torch.randperm(T * N).split(args.minibatch_size):
                mb_obs, mb_act, mb_logp, mb_adv, mb_ret = (x[idx] for x in batch)
                mb_adv = (mb_adv - mb_adv.mean()) / (mb_adv.std() + 1e-8)
                ratio = (agent.dist(mb_obs).log_prob(mb_act).sum(-1) - mb_logp).exp()
                clipped = ratio.clamp(1 - args.clip, 1 + args.clip)
                pg_loss = -torch.min(ratio * mb_adv, clipped * mb_adv).mean()
                v_loss = 0.5 * (agent.value(mb_obs) - mb_ret).pow(2).mean()

                optimizer.zero_grad()
                (pg_loss + args.vf_coef * v_loss).backward()
                nn.utils.clip_grad_norm_(agent.parameters(), args.max_grad_norm)
                optimizer.step()

        writer.add_scalar("losses/policy", pg_loss.item(), global_step)
        writer.add_scalar("losses/value", v_loss.item(), global_step)

    torch.save(agent.state_dict(), f"{run_dir}/agent.pt")
    envs.close()
    writer.close()

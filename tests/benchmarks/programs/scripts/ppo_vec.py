import time
from dataclasses import asdict, dataclass

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import tyro
from torch.distributions import Categorical
from torch.utils.tensorboard import SummaryWriter


@dataclass
class Args:
    env_id: str = "CartPole-v1"
    seed: int = 1
    track: bool = False
    """mirror the logs to wandb"""
    total_timesteps: int = 500_000
    num_envs: int = 4
    num_steps: int = 128
    """rollout length, per environment"""
    learning_rate: float = 2.5e-4
    gamma: float = 0.99
    gae_lambda: float = 0.95
    epochs: int = 4
    minibatch_size: int = 128
    clip: float = 0.2
    ent_coef: float = 0.01
    vf_coef: float = 0.5


def tower(n_in, n_out, out_gain):
    layers = [nn.Linear(n_in, 64), nn.Linear(64, 64), nn.Linear(64, n_out)]
    for layer, gain in zip(layers, [2**0.5, 2**0.5, out_gain]):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


class Agent(nn.Module):
    def __init__(self, envs):
        super().__init__()
        n_in = int(np.prod(envs.single_observation_space.shape))
        self.actor = tower(n_in, envs.single_action_space.n, 0.01)
        self.critic = tower(n_in, 1, 1.0)

    def policy(self, x):
        return Categorical(logits=self.actor(x))


if __name__ == "__main__":
    args = tyro.cli(Args)
    run_name = f"ppo_{args.env_id}_{args.seed}_{int(time.time())}"
    if args.track:
        import wandb

        wandb.init(
            project="ppo-baselines", name=run_name, config=asdict(args), sync_tensorboard=True
        )
    writer = SummaryWriter(f"runs/{run_name}")
    torch.manual_seed(args.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def to_tensor(x):
        return torch.tensor(x, dtype=torch.float32, device=device)

    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.wrappers.RecordEpisodeStatistics(gym.make(args.env_id))] * args.num_envs,
        autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
    )
    agent = Agent(envs).to(device)
    optimizer = torch.optim.Adam(agent.parameters(), lr=args.learning_rate, eps=1e-5)

    shape = (args.num_steps, args.num_envs)
    states = torch.zeros(shape + envs.single_observation_space.shape, device=device)
    actions, logps, rewards, dones, values = (torch.zeros(shape, device=device) for _ in range(5))
    batch_size = args.num_steps * args.num_envs
    iterations = args.total_timesteps // batch_size
    global_step = 0
    obs, _ = envs.reset(seed=args.seed)

    for iteration in range(iterations):
        optimizer.param_groups[0]["lr"] = args.learning_rate * (1 - iteration / iterations)

        with torch.no_grad():
            for t in range(args.num_steps):
                global_step += args.num_envs
                states[t] = to_tensor(obs)
                dist = agent.policy(states[t])
                action = dist.sample()
                actions[t], logps[t] = action, dist.log_prob(action)
                values[t] = agent.critic(states[t]).flatten()

                obs, reward, terminations, truncations, infos = envs.step(action.cpu().numpy())
                rewards[t] = to_tensor(reward)
                dones[t] = to_tensor(terminations | truncations)
                for i in np.flatnonzero(truncations & ~terminations):
                    final_value = agent.critic(to_tensor(infos["final_obs"][i]))
                    rewards[t, i] += args.gamma * final_value.item()
                for i in np.flatnonzero(terminations | truncations):
                    episode_return = infos["final_info"]["episode"]["r"][i]
                    print(f"step={global_step} return={episode_return}")
                    writer.add_scalar("rollout/return", episode_return, global_step)

            advantages = torch.zeros_like(rewards)
            next_value, gae = agent.critic(to_tensor(obs)).flatten(), 0.0
            for t in reversed(range(args.num_steps)):
                nonterminal = 1.0 - dones[t]
                delta = rewards[t] + args.gamma * nonterminal * next_value - values[t]
                gae = delta + args.gamma * args.gae_lambda * nonterminal * gae
                advantages[t], next_value = gae, values[t]

        b_states, b_actions, b_logps, b_adv, b_returns = (
            x.flatten(0, 1) for x in (states, actions, logps, advantages, advantages + values)
        )
        for _ in range(args.epochs):
            for idx in torch.randperm(batch_size).split(args.minibatch_size):
                dist = agent.policy(b_states[idx])
                ratio = (dist.log_prob(b_actions[idx].long()) - b_logps[idx]).exp()
                adv = (b_adv[idx] - b_adv[idx].mean()) / (b_adv[idx].std() + 1e-8)
                clipped = ratio.clamp(1 - args.clip, 1 + args.clip)
                pg_loss = torch.max(-adv * ratio, -adv * clipped).mean()
                new_values = agent.critic(b_states[idx]).view(-1)
                v_loss = 0.5 * (new_values - b_returns[idx]).square().mean()
                loss = pg_loss + args.vf_coef * v_loss - args.ent_coef * dist.entropy().mean()

                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
                optimizer.step()

        writer.add_scalar("loss/policy", pg_loss.item(), global_step)
        writer.add_scalar("loss/value", v_loss.item(), global_step)

    envs.close()
    writer.close()

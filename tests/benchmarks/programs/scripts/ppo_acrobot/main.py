import argparse
import csv
import os

import gymnasium as gym
import torch

from ppo import PPO


def get_args():
    parser = argparse.ArgumentParser("PPO for discrete actions")
    parser.add_argument("--env_name", type=str, default="Acrobot-v1")
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--max_train_steps", type=int, default=int(3e5))
    parser.add_argument("--horizon", type=int, default=2048, help="steps between updates")
    parser.add_argument("--mini_batch", type=int, default=64)
    parser.add_argument("--k_epochs", type=int, default=10)
    parser.add_argument("--hidden_width", type=int, default=64)
    parser.add_argument("--lr_actor", type=float, default=3e-4)
    parser.add_argument("--lr_critic", type=float, default=1e-3)
    parser.add_argument("--gamma", type=float, default=0.99)
    parser.add_argument("--lam", type=float, default=0.95)
    parser.add_argument("--clip", type=float, default=0.2)
    parser.add_argument("--entropy_coef", type=float, default=0.01)
    return parser.parse_args()


def main():
    args = get_args()
    torch.manual_seed(args.seed)
    env = gym.make(args.env_name)
    env.reset(seed=args.seed)
    args.state_dim, args.action_dim = env.observation_space.shape[0], env.action_space.n
    agent = PPO(args)

    os.makedirs("logs", exist_ok=True)
    with open(f"logs/{args.env_name}_{args.seed}.csv", "w", newline="") as f:
        log = csv.writer(f)
        log.writerow(["steps", "reward"])
        total_steps = 0
        while total_steps < args.max_train_steps:
            s, _ = env.reset()
            done, ep_reward = False, 0.0
            while not done:
                a, logp = agent.select_action(s)
                s_next, r, terminated, truncated, _ = env.step(a)
                done = terminated or truncated
                agent.store(s, a, logp, r, s_next, terminated, done)
                s = s_next
                ep_reward += r
                total_steps += 1
                if total_steps % args.horizon == 0:
                    agent.update()
            log.writerow([total_steps, ep_reward])
            print("steps: {} \t reward: {}".format(total_steps, ep_reward))
    torch.save(agent.actor.state_dict(), f"logs/{args.env_name}_actor.pth")


if __name__ == "__main__":
    main()

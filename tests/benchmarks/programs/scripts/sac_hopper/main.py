import argparse
import datetime
import itertools

import gymnasium as gym
import torch
from memory import Memory
from sac import SAC
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser(description="Soft Actor-Critic")
parser.add_argument("--env-name", default="Hopper-v5")
parser.add_argument("--gamma", type=float, default=0.99)
parser.add_argument("--tau", type=float, default=0.005)
parser.add_argument("--lr", type=float, default=0.0003)
parser.add_argument("--alpha", type=float, default=0.2, help="entropy temperature")
parser.add_argument("--seed", type=int, default=42)
parser.add_argument("--batch_size", type=int, default=256)
parser.add_argument("--hidden_size", type=int, default=256)
parser.add_argument("--num_steps", type=int, default=1000001)
parser.add_argument("--start_steps", type=int, default=10000)
parser.add_argument("--replay_size", type=int, default=1000000)
parser.add_argument("--cuda", action="store_true")
args = parser.parse_args()

env = gym.make(args.env_name)
env.reset(seed=args.seed)
env.action_space.seed(args.seed)
torch.manual_seed(args.seed)

agent = SAC(env.observation_space.shape[0], env.action_space, args)
memory = Memory(args.replay_size)
writer = SummaryWriter(f"runs/{datetime.datetime.now():%Y-%m-%d_%H-%M-%S}_{args.env_name}")


def evaluate(episodes=5):
    total = 0.0
    for _ in range(episodes):
        o, _ = env.reset()
        while True:
            o, r, term, trunc, _ = env.step(agent.act(o, greedy=True))
            total += r
            if term or trunc:
                break
    return total / episodes


steps = 0
for episode in itertools.count(1):
    obs, _ = env.reset()
    done, ep_return = False, 0.0
    while not done:
        action = env.action_space.sample() if steps < args.start_steps else agent.act(obs)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
        memory.push(obs, action, reward, next_obs, float(not terminated))
        obs = next_obs
        ep_return += reward
        steps += 1

        if len(memory) > args.batch_size:
            losses = agent.update(memory.sample(args.batch_size))
            for name, value in losses.items():
                writer.add_scalar("loss/" + name, value, steps)

    writer.add_scalar("return/train", ep_return, steps)
    print(f"Episode: {episode}, steps: {steps}, return: {ep_return:.2f}")
    if episode % 20 == 0:
        writer.add_scalar("return/test", evaluate(), steps)
        torch.save(agent.policy.state_dict(), f"sac_{args.env_name}.pt")
    if steps > args.num_steps:
        break

env.close()

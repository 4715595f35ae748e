"""Homework 2, problem 4: REINFORCE with reward-to-go and a learned baseline."""

import argparse
import csv

import gymnasium as gym
import numpy as np
import torch
from torch import distributions, nn, optim


def build_mlp(input_size, output_size, n_layers, size):
    layers = []
    for _ in range(n_layers):
        layers += [nn.Linear(input_size, size), nn.Tanh()]
        input_size = size
    return nn.Sequential(*layers, nn.Linear(size, output_size))


def from_numpy(x):
    return torch.from_numpy(np.asarray(x)).float()


class PGAgent:
    def __init__(self, ob_dim, ac_dim, params):
        self.gamma = params["discount"]
        self.mean_net = build_mlp(ob_dim, ac_dim, params["n_layers"], params["size"])
        self.logstd = nn.Parameter(torch.zeros(ac_dim))
        self.baseline = build_mlp(ob_dim, 1, params["n_layers"], params["size"])
        self.policy_opt = optim.Adam([self.logstd, *self.mean_net.parameters()], params["lr"])
        self.baseline_opt = optim.Adam(self.baseline.parameters(), params["lr"])

    def distribution(self, obs):
        return distributions.Normal(self.mean_net(obs), torch.exp(self.logstd))

    def get_action(self, ob):
        return self.distribution(from_numpy(ob)).sample().numpy()

    def reward_to_go(self, rewards):
        # YOUR CODE HERE
        out = np.zeros(len(rewards))
        future = 0
        for t in reversed(range(len(rewards))):
            future = rewards[t] + self.gamma * future
            out[t] = future
        return out
        # END YOUR CODE

    def train(self, paths):
        obs = from_numpy(np.concatenate([p["obs"] for p in paths]))
        acs = from_numpy(np.concatenate([p["acs"] for p in paths]))
        q_values = from_numpy(np.concatenate([self.reward_to_go(p["rews"]) for p in paths]))

        # YOUR CODE HERE
        advantages = q_values - self.baseline(obs).squeeze(1).detach()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        log_probs = self.distribution(obs).log_prob(acs).sum(dim=1)
        loss = -torch.mean(log_probs * advantages)
        self.policy_opt.zero_grad()
        loss.backward()
        self.policy_opt.step()

        for _ in range(5):
            baseline_loss = nn.functional.mse_loss(self.baseline(obs).squeeze(1), q_values)
            self.baseline_opt.zero_grad()
            baseline_loss.backward()
            self.baseline_opt.step()
        # END YOUR CODE
        return baseline_loss.item()


def sample_trajectory(env, agent):
    path = {"obs": [], "acs": [], "rews": []}
    ob, _ = env.reset()
    while True:
        ac = agent.get_action(ob)
        next_ob, rew, terminated, truncated, _ = env.step(
            np.clip(ac, env.action_space.low, env.action_space.high)
        )
        path["obs"].append(ob)
        path["acs"].append(ac)
        path["rews"].append(rew)
        ob = next_ob
        if terminated or truncated:
            return path


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--exp_name", type=str, default="q4_lander")
    parser.add_argument("--n_iter", "-n", type=int, default=200)
    parser.add_argument("--batch_size", "-b", type=int, default=5000)
    parser.add_argument("--discount", type=float, default=0.99)
    parser.add_argument("--lr", type=float, default=5e-3)
    parser.add_argument("--n_layers", "-l", type=int, default=2)
    parser.add_argument("--size", "-s", type=int, default=64)
    parser.add_argument("--seed", type=int, default=1)
    params = vars(parser.parse_args())

    torch.manual_seed(params["seed"])
    env = gym.make("LunarLander-v3", continuous=True)
    env.reset(seed=params["seed"])
    agent = PGAgent(env.observation_space.shape[0], env.action_space.shape[0], params)

    with open(params["exp_name"] + ".csv", "w", newline="") as f:
        logger = csv.writer(f)
        logger.writerow(["Iteration", "AverageReturn", "StdReturn", "BaselineLoss"])
        for itr in range(params["n_iter"]):
            paths, timesteps = [], 0
            while timesteps < params["batch_size"]:
                paths.append(sample_trajectory(env, agent))
                timesteps += len(paths[-1]["rews"])
            baseline_loss = agent.train(paths)

            returns = [sum(p["rews"]) for p in paths]
            print("Iteration %i: average return %.1f" % (itr, np.mean(returns)))
            logger.writerow([itr, np.mean(returns), np.std(returns), baseline_loss])


if __name__ == "__main__":
    main()

import argparse
import copy
import os

import gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mlp(n_in, n_out):
    return nn.Sequential(
        nn.Linear(n_in, 400), nn.ReLU(), nn.Linear(400, 300), nn.ReLU(), nn.Linear(300, n_out)
    )


class Buffer(object):
    def __init__(self, capacity=int(1e6)):
        self.storage = []
        self.capacity = capacity
        self.count = 0

    def push(self, row):
        if len(self.storage) < self.capacity:
            self.storage.append(row)
        else:
            self.storage[self.count % self.capacity] = row
        self.count += 1

    def sample(self, n):
        rows = [self.storage[i] for i in np.random.randint(len(self.storage), size=n)]
        return [torch.FloatTensor(np.array(c)).view(n, -1).to(device) for c in zip(*rows)]


class TD3(object):
    def __init__(self, state_dim, action_dim, max_action, args):
        self.args = args
        self.max_action = max_action
        self.pi = nn.Sequential(mlp(state_dim, action_dim), nn.Tanh()).to(device)
        self.qs = nn.ModuleList([mlp(state_dim + action_dim, 1) for _ in range(2)]).to(device)
        self.pi_targ = copy.deepcopy(self.pi)
        self.qs_targ = copy.deepcopy(self.qs)
        self.pi_optim = torch.optim.Adam(self.pi.parameters(), lr=args.lr)
        self.q_optim = torch.optim.Adam(self.qs.parameters(), lr=args.lr)

    def select_action(self, state):
        state = torch.FloatTensor(state.reshape(1, -1)).to(device)
        return self.max_action * self.pi(state).cpu().data.numpy().flatten()

    def update(self, buffer, iterations):
        args = self.args
        for it in range(iterations):
            state, action, reward, next_state, done = buffer.sample(args.batch_size)

            with torch.no_grad():
                noise = (args.policy_noise * torch.randn_like(action)).clamp(
                    -args.noise_clip, args.noise_clip
                )
                next_action = self.max_action * (self.pi_targ(next_state) + noise).clamp(-1, 1)
                q1, q2 = (q(torch.cat([next_state, next_action], 1)) for q in self.qs_targ)
                target = reward + (1 - done) * args.gamma * torch.min(q1, q2)

            q_loss = sum(F.mse_loss(q(torch.cat([state, action], 1)), target) for q in self.qs)
            self.q_optim.zero_grad()
            q_loss.backward()
            self.q_optim.step()

            # delayed policy update
            if it % args.policy_delay == 0:
                new_action = self.max_action * self.pi(state)
                pi_loss = -self.qs[0](torch.cat([state, new_action], 1)).mean()
                self.pi_optim.zero_grad()
                pi_loss.backward()
                self.pi_optim.step()

                for net, targ in [(self.pi, self.pi_targ), (self.qs, self.qs_targ)]:
                    for w, w_targ in zip(net.parameters(), targ.parameters()):
                        w_targ.data.mul_(args.polyak).add_((1 - args.polyak) * w.data)


def main(args):
    env = gym.make(args.env_name)
    env.seed(args.seed)
    torch.manual_seed(args.seed)
    np.random.seed(args.seed)
    action_dim = env.action_space.shape[0]
    max_action = float(env.action_space.high[0])
    agent = TD3(env.observation_space.shape[0], action_dim, max_action, args)
    buffer = Buffer()
    os.makedirs("./pretrained", exist_ok=True)
    log_f = open("log.txt", "w+")
    rewards = []

    for episode in range(1, args.max_episodes + 1):
        state, done = env.reset(), False
        ep_reward, t = 0, 0
        while not done:
            if buffer.count < args.random_steps:
                action = env.action_space.sample()
            else:
                action = agent.select_action(state)
                action += np.random.normal(0, args.exploration_noise * max_action, action_dim)
                action = action.clip(env.action_space.low, env.action_space.high)
            next_state, reward, done, _ = env.step(action)
            t += 1
            terminal = 0.0 if t == env._max_episode_steps else float(done)
            buffer.push((state, action, reward, next_state, terminal))
            state = next_state
            ep_reward += reward

        if buffer.count >= args.random_steps:
            agent.update(buffer, t)

        rewards.append(ep_reward)
        log_f.write("{},{}\n".format(episode, ep_reward))
        log_f.flush()
        print("Episode: {}\tSteps: {}\tReward: {:.1f}".format(episode, buffer.count, ep_reward))
        if episode % 100 == 0:
            torch.save(agent.pi.state_dict(), "./pretrained/actor_{}.pth".format(episode))
        if np.mean(rewards[-10:]) >= 300:
            print("Solved!")
            torch.save(agent.pi.state_dict(), "./pretrained/actor_solved.pth")
            break
    log_f.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--env_name", default="BipedalWalker-v3")
    parser.add_argument("--seed", default=0, type=int)
    parser.add_argument("--max_episodes", default=2000, type=int)
    parser.add_argument("--random_steps", default=10000, type=int)
    parser.add_argument("--batch_size", default=100, type=int)
    parser.add_argument("--lr", default=1e-3, type=float)
    parser.add_argument("--gamma", default=0.99, type=float)
    parser.add_argument("--polyak", default=0.995, type=float)
    parser.add_argument("--exploration_noise", default=0.1, type=float)
    parser.add_argument("--policy_noise", default=0.2, type=float)
    parser.add_argument("--noise_clip", default=0.5, type=float)
    parser.add_argument("--policy_delay", default=2, type=int)
    main(parser.parse_args())

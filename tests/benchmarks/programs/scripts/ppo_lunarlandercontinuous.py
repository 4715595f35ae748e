import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import MultivariateNormal
from torch.utils.data import BatchSampler, SubsetRandomSampler


class StateNorm:
    """Running mean and variance of the observations."""

    def __init__(self, dim):
        self.n, self.mean, self.var = 1, np.zeros(dim), np.ones(dim)

    def __call__(self, x):
        self.n += 1
        diff = x - self.mean
        self.mean = self.mean + diff / self.n
        self.var = self.var + (diff * (x - self.mean) - self.var) / self.n
        return np.clip((x - self.mean) / np.sqrt(self.var + 1e-8), -5, 5)


class PPO:
    gamma = 0.99
    lamda = 0.95
    eps_clip = 0.2
    K_epochs = 10
    horizon = 2048
    mini_batch = 64
    entropy_coef = 0.005

    def __init__(self, state_dim, action_dim):
        self.actor = nn.Sequential(
            nn.Linear(state_dim, 128),
            nn.Tanh(),
            nn.Linear(128, 64),
            nn.Tanh(),
            nn.Linear(64, action_dim),
            nn.Tanh(),
        )
        self.critic = nn.Sequential(
            nn.Linear(state_dim, 128), nn.Tanh(), nn.Linear(128, 64), nn.Tanh(), nn.Linear(64, 1)
        )
        self.log_var = nn.Parameter(torch.full((action_dim,), -1.0))
        self.opt_actor = torch.optim.Adam([*self.actor.parameters(), self.log_var], lr=3e-4)
        self.opt_critic = torch.optim.Adam(self.critic.parameters(), lr=1e-3)
        self.buffer = []

    def get_dist(self, s):
        return MultivariateNormal(self.actor(s), torch.diag(self.log_var.exp()))

    def choose_action(self, s):
        with torch.no_grad():
            dist = self.get_dist(torch.tensor(s, dtype=torch.float))
            a = dist.sample()
            return a.numpy(), dist.log_prob(a).item()

    def update(self):
        s, a, old_logp, r, s_, dw, done = [
            torch.tensor(np.array(x), dtype=torch.float).view(len(x), -1) for x in zip(*self.buffer)
        ]
        self.buffer.clear()

        with torch.no_grad():
            v = self.critic(s)
            deltas = r + self.gamma * (1 - dw) * self.critic(s_) - v
            adv = torch.zeros_like(deltas)
            running = 0
            for t in range(len(r) - 1, -1, -1):
                running = deltas[t] + self.gamma * self.lamda * running * (1 - done[t])
                adv[t] = running
            v_target = adv + v
            adv = (adv - adv.mean()) / (adv.std() + 1e-5)

        for _ in range(self.K_epochs):
            for index in BatchSampler(SubsetRandomSampler(range(len(r))), self.mini_batch, False):
                dist = self.get_dist(s[index])
                logp = dist.log_prob(a[index]).unsqueeze(1)
                ratio = torch.exp(logp - old_logp[index])
                surr1 = ratio * adv[index]
                surr2 = torch.clamp(ratio, 1 - self.eps_clip, 1 + self.eps_clip) * adv[index]
                actor_loss = -torch.min(surr1, surr2).mean()
                actor_loss = actor_loss - self.entropy_coef * dist.entropy().mean()
                self.opt_actor.zero_grad()
                actor_loss.backward()
                nn.utils.clip_grad_norm_(self.actor.parameters(), 0.5)
                self.opt_actor.step()

                critic_loss = F.mse_loss(self.critic(s[index]), v_target[index])
                self.opt_critic.zero_grad()
                critic_loss.backward()
                self.opt_critic.step()


def main():
    env_name = "LunarLanderContinuous-v3"
    max_episodes = 5000
    solved_reward = 200
    log_interval = 20

    env = gym.make(env_name)
    agent = PPO(env.observation_space.shape[0], env.action_space.shape[0])
    norm = StateNorm(env.observation_space.shape[0])
    scores = []

    for i_episode in range(1, max_episodes + 1):
        s = norm(env.reset()[0])
        score, done = 0, False
        while not done:
            a, logp = agent.choose_action(s)
            s_, r, terminated, truncated, _ = env.step(np.clip(a, -1, 1))
            s_ = norm(s_)
            done = terminated or truncated
            agent.buffer.append((s, a, logp, r * 0.1, s_, terminated, done))
            if len(agent.buffer) == agent.horizon:
                agent.update()
            s = s_
            score += r
        scores.append(score)

        if i_episode % log_interval == 0:
            avg = np.mean(scores[-100:])
            print("Episode {} \t avg reward: {:.1f}".format(i_episode, avg))
            if avg > solved_reward:
                print("===== Solved =====")
                break

    torch.save(agent.actor.state_dict(), "./PPO_{}.pth".format(env_name))
    np.savez("state_norm.npz", mean=norm.mean, var=norm.var)
    plt.plot(scores)
    plt.title("PPO on " + env_name)
    plt.show()


if __name__ == "__main__":
    main()

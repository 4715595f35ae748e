"""Lab 7: one-step actor-critic (updates after every step)."""

import gymnasium as gym
import matplotlib.pyplot as plt
import torch
from torch import nn
from tqdm import trange


class ActorCriticAgent:
    def __init__(self, n_obs, n_act, gamma=0.98, lr_actor=2e-4, lr_critic=2e-3):
        self.gamma = gamma
        self.actor = nn.Sequential(nn.Linear(n_obs, 128), nn.ReLU(), nn.Linear(128, n_act))
        self.critic = nn.Sequential(nn.Linear(n_obs, 128), nn.ReLU(), nn.Linear(128, 1))
        self.opt_actor = torch.optim.Adam(self.actor.parameters(), lr=lr_actor)
        self.opt_critic = torch.optim.Adam(self.critic.parameters(), lr=lr_critic)

    def get_action(self, obs):
        logits = self.actor(torch.tensor(obs, dtype=torch.float32))
        action = torch.multinomial(torch.softmax(logits, dim=-1), 1).item()
        return action, torch.log_softmax(logits, dim=-1)[action]

    def update(self, obs, log_prob, reward, next_obs, terminal):
        v = self.critic(torch.tensor(obs, dtype=torch.float32))
        with torch.no_grad():
            v_next = self.critic(torch.tensor(next_obs, dtype=torch.float32))
        td_target = reward if terminal else reward + self.gamma * v_next
        delta = td_target - v

        self.opt_critic.zero_grad()
        delta.pow(2).backward()
        self.opt_critic.step()

        actor_loss = -log_prob * delta.item()
        self.opt_actor.zero_grad()
        actor_loss.backward()
        self.opt_actor.step()


def run_episode(env, agent):
    obs, info = env.reset()
    episode_return = 0
    terminated = truncated = False
    while not (terminated or truncated):
        action, log_prob = agent.get_action(obs)
        next_obs, reward, terminated, truncated, info = env.step(action)
        agent.update(obs, log_prob, reward, next_obs, terminated)
        episode_return += reward
        obs = next_obs
    return episode_return


def main():
    env = gym.make("CartPole-v1")
    agent = ActorCriticAgent(env.observation_space.shape[0], env.action_space.n)
    returns = []
    bar = trange(1000)
    for _ in bar:
        returns.append(run_episode(env, agent))
        bar.set_postfix(avg=sum(returns[-20:]) / len(returns[-20:]))

    plt.plot(returns)
    plt.title("One-step actor-critic on CartPole")
    plt.xlabel("episode")
    plt.ylabel("return")
    plt.savefig("lab7.pdf")


if __name__ == "__main__":
    main()

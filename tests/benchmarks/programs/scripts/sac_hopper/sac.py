from copy import deepcopy

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Normal
from torch.optim import Adam


def trunk(n_in, hidden):
    return nn.Sequential(nn.Linear(n_in, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU())


class Policy(nn.Module):
    def __init__(self, n_obs, space, hidden):
        super().__init__()
        self.trunk = trunk(n_obs, hidden)
        self.head = nn.Linear(hidden, 2 * space.shape[0])
        self.register_buffer("half_range", torch.FloatTensor((space.high - space.low) / 2))
        self.register_buffer("centre", torch.FloatTensor((space.high + space.low) / 2))

    def forward(self, obs, greedy=False):
        mean, log_std = self.head(self.trunk(obs)).chunk(2, dim=-1)
        dist = Normal(mean, log_std.clamp(-20, 2).exp())
        u = mean if greedy else dist.rsample()
        squashed = torch.tanh(u)
        logp = dist.log_prob(u) - torch.log(1 - squashed.pow(2) + 1e-6)
        return self.centre + self.half_range * squashed, logp.sum(-1, keepdim=True)


class DoubleQ(nn.Module):
    def __init__(self, n_in, hidden):
        super().__init__()
        self.q1 = nn.Sequential(trunk(n_in, hidden), nn.Linear(hidden, 1))
        self.q2 = nn.Sequential(trunk(n_in, hidden), nn.Linear(hidden, 1))

    def forward(self, obs, action):
        x = torch.cat([obs, action], 1)
        return self.q1(x), self.q2(x)


class SAC:
    def __init__(self, n_obs, space, args):
        self.gamma, self.tau, self.alpha = args.gamma, args.tau, args.alpha
        self.device = torch.device("cuda" if args.cuda else "cpu")
        self.policy = Policy(n_obs, space, args.hidden_size).to(self.device)
        self.critic = DoubleQ(n_obs + space.shape[0], args.hidden_size).to(self.device)
        self.critic_target = deepcopy(self.critic)
        self.policy_optim = Adam(self.policy.parameters(), lr=args.lr)
        self.critic_optim = Adam(self.critic.parameters(), lr=args.lr)

    @torch.no_grad()
    def act(self, obs, greedy=False):
        action, _ = self.policy(torch.FloatTensor(obs).to(self.device), greedy)
        return action.cpu().numpy()

    def update(self, batch):
        obs, action, reward, next_obs, mask = (torch.FloatTensor(x).to(self.device) for x in batch)
        reward, mask = reward.unsqueeze(1), mask.unsqueeze(1)

        with torch.no_grad():
            next_action, next_logp = self.policy(next_obs)
            soft_v = torch.min(*self.critic_target(next_obs, next_action)) - self.alpha * next_logp
            backup = reward + mask * self.gamma * soft_v
        q1, q2 = self.critic(obs, action)
        critic_loss = F.mse_loss(q1, backup) + F.mse_loss(q2, backup)
        self.critic_optim.zero_grad()
        critic_loss.backward()
        self.critic_optim.step()

        pi, logp = self.policy(obs)
        policy_loss = (self.alpha * logp - torch.min(*self.critic(obs, pi))).mean()
        self.policy_optim.zero_grad()
        policy_loss.backward()
        self.policy_optim.step()

        for src, dst in zip(self.critic.parameters(), self.critic_target.parameters()):
            dst.data += self.tau * (src.data - dst.data)
        return {"critic": critic_loss.item(), "policy": policy_loss.item()}

import numpy as np
import torch
import torch.nn.functional as F
from torch.distributions import Categorical

from networks import make_actor, make_critic


class PPO:
    def __init__(self, args):
        self.args = args
        self.actor, self.critic = make_actor(args), make_critic(args)
        self.actor_opt = torch.optim.Adam(self.actor.parameters(), lr=args.lr_actor)
        self.critic_opt = torch.optim.Adam(self.critic.parameters(), lr=args.lr_critic)
        self.rollout = []

    @torch.no_grad()
    def select_action(self, s):
        dist = Categorical(self.actor(torch.tensor(s, dtype=torch.float)))
        a = dist.sample()
        return a.item(), dist.log_prob(a).item()

    def store(self, s, a, logp, r, s_next, terminal, episode_end):
        self.rollout.append((s, a, logp, r, s_next, terminal, episode_end))

    def update(self):
        args = self.args
        s, a, old_logp, r, s_next, terminal, episode_end = (
            torch.tensor(np.array(x), dtype=torch.float) for x in zip(*self.rollout)
        )
        self.rollout.clear()

        with torch.no_grad():
            v, v_next = self.critic(s).squeeze(1), self.critic(s_next).squeeze(1)
            td = r + args.gamma * v_next * (1 - terminal) - v
            adv, running = torch.zeros_like(td), 0.0
            for t in range(len(td) - 1, -1, -1):
                running = td[t] + args.gamma * args.lam * running * (1 - episode_end[t])
                adv[t] = running
            v_target = adv + v
            adv = (adv - adv.mean()) / (adv.std() + 1e-5)

        for _ in range(args.k_epochs):
            for mb in torch.randperm(len(s)).split(args.mini_batch):
                dist = Categorical(self.actor(s[mb]))
                ratio = torch.exp(dist.log_prob(a[mb].long()) - old_logp[mb])
                surr1 = ratio * adv[mb]
                surr2 = torch.clamp(ratio, 1 - args.clip, 1 + args.clip) * adv[mb]
                actor_loss = -torch.min(surr1, surr2) - args.entropy_coef * dist.entropy()
                self.actor_opt.zero_grad()
                actor_loss.mean().backward()
                self.actor_opt.step()

                critic_loss = F.mse_loss(self.critic(s[mb]).squeeze(1), v_target[mb])
                self.critic_opt.zero_grad()
                critic_loss.backward()
                self.critic_opt.step()

"""PPO with a memory: a GRU sums up the episode so far, for both the policy and the critic.

The loss is that of ppo.py. What changes is that steps can no longer be shuffled: a minibatch is
the whole rollouts of a few environments, replayed in order from the state that each began with.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from rl_mind.collectors import RolloutCollector
from rl_mind.core import RecurrentActor, StochasticAction, TensorStruct
from rl_mind.data import RecurrentRollout, minibatches
from rl_mind.env import VecEnv
from rl_mind.examples.scenarios import TaskConfig, make_env, path_scores
from rl_mind.experiment import Count, RunResult, Setup, main
from rl_mind.nn import RNNState, rnn_step, unroll, zero_state
from rl_mind.returns import gae


@dataclass(frozen=True, kw_only=True)
class Config(TaskConfig):
    """Train PPO with a GRU. The harder scenarios, and digits, have more steps by default."""

    algorithm = "recurrent_ppo"
    steps: int = 61_440
    num_envs: int = 128
    eval_every: int = 8192
    eval_episodes: int = 100
    memory: bool = True  # Without it, the same network starts afresh at every step: a baseline.
    greedy: bool = True  # Evaluate the likeliest action. Without memory, sampling escapes loops.
    rollout_steps: int = 16  # Steps of each environment between updates, and of backpropagation.
    epochs: int = 4  # Passes over each rollout.
    batch_copies: Count = 64  # How many environments' rollouts make one gradient step.
    features: int = 32  # The width of an encoded observation.
    hidden: int = 64  # The width of the GRU.
    lr: float = 3e-3  # The first learning rate. It falls linearly to zero.
    gamma: float = 0.95  # The discount.
    lam: float = 0.8  # GAE's lambda, which trades bias (0) for variance (1).
    clip: float = 0.2  # The clip range (epsilon) of the probability ratio.
    entropy_bonus: float = 0.01  # The weight of the policy's entropy in the objective.
    max_grad_norm: float = 0.5  # Longer gradients are shortened to this.
    reward_scale: float = 1.0  # Multiplies the rewards. Large ones let the critic rule the GRU.


@dataclass(frozen=True)
class Memory(TensorStruct):
    """What the agent carries from one step to the next."""

    rnn: RNNState  # The GRU's state.
    action: Tensor  # Its last action, one-hot `[B, n_actions]`. All zeros as an episode starts.


Steps = RecurrentRollout[StochasticAction, Memory]


class Agent(RecurrentActor[StochasticAction, Memory]):
    """An encoder, a GRU, and two linear heads: the policy's logits and the critic's value."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        inputs, width, n_actions = env.observation_dim, config.features, env.n_actions
        self.n_actions, self.has_memory, self.greedy = n_actions, config.memory, config.greedy
        self.encoder = nn.Sequential(nn.Linear(inputs, width), nn.LayerNorm(width), nn.ReLU())
        self.rnn = nn.GRUCell(width + n_actions, config.hidden)
        self.policy = nn.Linear(config.hidden, n_actions)
        self.critic = nn.Linear(config.hidden, 1)
        for weight in [*self.policy.parameters(), *self.critic.parameters()]:
            nn.init.zeros_(weight)  # Start uniform: the goal must first be found by chance.

    def initial_state(self, batch_size: int) -> Memory:
        rnn = zero_state(self.rnn, batch_size)
        return Memory(rnn, rnn.hidden.new_zeros(batch_size, self.n_actions))

    def forward(self, obs: Tensor, state: Memory) -> tuple[StochasticAction, Memory]:
        summary, rnn = self.observe(obs, state)
        distribution = Categorical(logits=self.policy(summary))
        choice = distribution.sample()
        return StochasticAction(choice, distribution.log_prob(choice)), self.remember(rnn, choice)

    def act(self, obs: Tensor, state: Memory) -> tuple[Tensor, Memory]:
        if not self.greedy:
            return super().act(obs, state)
        summary, rnn = self.observe(obs, state)
        choice = self.policy(summary).argmax(-1)
        return choice, self.remember(rnn, choice)

    def inputs(self, obs: Tensor, state: Memory) -> Tensor:
        return torch.cat([self.encoder(obs), state.action], dim=-1)

    def observe(self, obs: Tensor, state: Memory) -> tuple[Tensor, RNNState]:
        """One step of the GRU: its summary `[B, hidden]` of the episode so far, and its state."""
        return rnn_step(self.rnn, self.inputs(obs, state), state.rnn)

    def remember(self, rnn: RNNState, choice: Tensor) -> Memory:
        if not self.has_memory:
            return self.initial_state(len(choice))
        return Memory(rnn, nn.functional.one_hot(choice, self.n_actions).float())

    def replay(self, rollout: Steps) -> Tensor:
        """The summaries `[T, B, hidden]` that today's weights give along a rollout."""
        forget = rollout.done if self.has_memory else torch.ones_like(rollout.done)
        inputs = self.inputs(rollout.obs, rollout.state)
        summaries, _ = unroll(self.rnn, inputs, rollout.state.rnn[0], forget)
        return summaries


@torch.no_grad()
def estimate(rollout: Steps, agent: Agent, config: Config) -> tuple[Tensor, Tensor]:
    """The advantages `A` by `gae`, standardised, and the targets `V(s) + A`, both `[T, B]`.

    `V` is `agent.critic` of the summary that `agent.observe` gives for the steps of
    `rollout.flatten()`, from their `state`. For `next_obs`, `agent.remember` gives the state: the
    next row's has been cleared at a time limit. Rewards are multiplied by `config.reward_scale`.

    Until the goal is found, advantages are only the critic's small errors. Blown up to a spread
    of 1, they would drive the policy into a corner, so the divisor has a floor of 0.1.
    The targets take `A` as it was before that.
    """
    steps = rollout.flatten()
    summary, rnn = agent.observe(steps.obs, steps.state)
    next_summary, _ = agent.observe(steps.next_obs, agent.remember(rnn, steps.action.value))
    reward = rollout.reward * config.reward_scale
    value, next_value = (agent.critic(x).view_as(reward) for x in (summary, next_summary))
    ends = rollout.terminated, rollout.truncated
    advantage = gae(reward, value, next_value, *ends, config.gamma, config.lam)
    spread = advantage.std(correction=0).clamp(min=0.1)
    return (advantage - advantage.mean()) / spread, advantage + value


def policy_loss(
    distribution: Categorical, action: StochasticAction, advantage: Tensor, config: Config
) -> Tensor:
    """The mean of `-min(r A, clip(r, 1 - ε, 1 + ε) A) - c H`, where `r = π(a|s) / π_old(a|s)`.

    `π` is `distribution`, and `H` its entropy. `a` is `action.value`, and `log π_old(a|s)` is
    `action.log_prob`. All are `[T, B]`. `ε` is `config.clip`, and `c` is `config.entropy_bonus`.
    """
    ratio: Tensor = (distribution.log_prob(action.value) - action.log_prob).exp()
    clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
    objective = torch.min(ratio * advantage, clipped * advantage)
    entropy: Tensor = distribution.entropy()
    return -objective.mean() - config.entropy_bonus * entropy.mean()


def value_loss(agent: Agent, summary: Tensor, target: Tensor) -> Tensor:
    """The mean of `(V - target)²`. `agent.critic` gives `V` `[T, B, 1]` from the summaries."""
    return nn.functional.mse_loss(agent.critic(summary).squeeze(-1), target)


make_actor = Agent  # `rl-mind play` builds the agent under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, make_env, observations="vector", actions="discrete")
    agent = setup.module(make_actor, config, setup.env)  # Calls it, on the run's device.
    weights = list(agent.parameters())
    optimizer = torch.optim.Adam(weights, config.lr, eps=1e-5, fused=True)
    collector = RolloutCollector(setup.env, agent)

    def update(batch: Steps, advantage: Tensor, target: Tensor) -> None:
        summary = agent.replay(batch)
        distribution = Categorical(logits=agent.policy(summary))
        actor_loss = policy_loss(distribution, batch.action, advantage, config)
        critic_loss = value_loss(agent, summary, target)
        optimizer.zero_grad()
        (actor_loss + 0.5 * critic_loss).backward()
        nn.utils.clip_grad_norm_(weights, config.max_grad_norm)
        optimizer.step()
        run.log(critic_loss=critic_loss)

    with setup.run(agent, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            optimizer.param_groups[0]["lr"] = config.lr * (1 - run.steps / config.steps)
            rollout = collector.collect(config.rollout_steps)
            advantages, targets = estimate(rollout, agent, config)
            for _ in range(config.epochs):
                for envs in minibatches(torch.arange(config.num_envs), config.batch_copies):
                    update(rollout[:, envs], advantages[:, envs], targets[:, envs])
            run.log(entropy=-rollout.action.log_prob.mean())
    return run.finish(test_env=None, **path_scores(run.best_actor, config))


if __name__ == "__main__":
    main(train, Config)

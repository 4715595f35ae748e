"""Group relative policy optimisation (Shao et al., 2024), on a language task in miniature.

Sample a group of answers to each prompt, and make those likelier that scored above the group's
mean. That mean takes the place of PPO's critic. A token is an action, and an answer an episode.
"""

import copy
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from rl_mind import experiment
from rl_mind.collectors import EpisodeCollector
from rl_mind.core import Action, Actor
from rl_mind.data import Transitions
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import Between, Count, EnvConfig, NetworkConfig, RunResult, Scale, main
from rl_mind.nn import build_encoder


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig, NetworkConfig):
    """Train GRPO. Each field is a flag."""

    algorithm = "grpo"
    env: str = "TokenReversal-v0"
    steps: int = 80_000  # How many tokens to sample in all.
    num_envs: int = 256  # Answers that are written side by side.
    eval_every: int = 5000
    prompts: Count = 32  # Prompts in each round.
    group: Annotated[int, Between(2)] = 8  # Answers to each prompt.
    updates: int = 8  # Gradient steps after each round.
    batch_size: int = 256  # Tokens in each gradient step.
    hidden: tuple[int, ...] = (128,)  # Layer widths of the policy.
    lr: float = 3e-3  # The learning rate.
    clip: float = 0.2  # How far a token's probability ratio may gain by moving from 1.
    beta: Scale = 0.04  # The weight of the divergence from the first policy.


class Policy(Actor[Action]):
    """Draws tokens from a softmax in training, and takes the likeliest in evaluation."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        self.net = build_encoder(env.observation_space, [*config.hidden, env.n_actions])

    def log_prob(self, steps: Transitions) -> Tensor:
        """`log π(a | s)` `[N]`."""
        logits: Tensor = self.net(steps.obs)
        return logits.log_softmax(-1).gather(-1, steps.action.value[:, None]).squeeze(-1)

    def forward(self, obs: Tensor) -> Action:
        return Action(torch.distributions.Categorical(logits=self.net(obs)).sample())

    def act(self, obs: Tensor) -> Tensor:
        logits: Tensor = self.net(obs)
        return logits.argmax(-1)


def estimate(rewards: Tensor) -> Tensor:
    """The advantages `[prompts, group]`: each reward, standardised within its own group.

    A group whose rewards are all equal teaches nothing, so its advantages are 0, and not NaN.
    """
    return (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + 1e-4)


def token_loss(new: Tensor, old: Tensor, ref: Tensor, advantage: Tensor, config: Config) -> Tensor:
    """`β (q - log q - 1) - min(r A, clip(r, 1 - ε, 1 + ε) A)` `[N]`, with `ε = config.clip`.

    `new`, `old` and `ref` `[N]` are each token's log-probability under the policy, the one that
    sampled it, and the reference. `r = π / π_old`, and `q = π_ref / π`.
    """
    ratio, log_q = (new - old).exp(), ref - new
    clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
    gain = torch.minimum(ratio * advantage, clipped * advantage)
    return config.beta * (log_q.exp() - log_q - 1) - gain


make_actor = Policy  # `rl-mind play` builds the policy under this name.


def train(config: Config) -> RunResult:
    setup = experiment.Setup(config, actions="discrete")
    policy = setup.module(make_actor, config, setup.env)  # Calls it, on the run's device.
    reference = copy.deepcopy(policy)  # In practice, a pretrained language model.
    optimizer = torch.optim.Adam(policy.parameters(), config.lr, fused=True)
    collector = EpisodeCollector(setup.env, policy)

    @setup.capture  # Replays the tensor operations, without their Python.
    def update(tokens: Transitions, old: Tensor, ref: Tensor, advantage: Tensor) -> None:
        loss = token_loss(policy.log_prob(tokens), old, ref, advantage, config).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)

    with setup.run(policy, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            answers = collector.collect(config.prompts * config.group, group=config.group)
            tokens = Transitions.cat([answer.transitions() for answer in answers])
            lengths = torch.tensor([len(answer) for answer in answers], device=config.device)
            rewards = torch.stack([answer.reward.sum() for answer in answers])
            advantages = estimate(rewards.view(-1, config.group)).flatten()
            advantages = advantages.repeat_interleave(lengths)  # An answer's tokens share its own.
            with torch.no_grad():
                old, ref = policy.log_prob(tokens), reference.log_prob(tokens)
            weights = 1 / lengths.repeat_interleave(lengths)  # Short answers count like long ones.
            for _ in range(config.updates):
                rows = torch.multinomial(weights, config.batch_size, replacement=True)
                update(tokens[rows], old[rows], ref[rows], advantages[rows])

    with experiment.make_env(config, 100, "test") as env:
        tester = Evaluator(env, 0, cut=True, info_keys={"is_success": -1.0})  # -1: not given.
        solved = tester.evaluate(run.best_actor).final_info["is_success"]
    extra = {"success_rate": round(solved.mean().item(), 4)} if solved.min() >= 0 else {}
    return run.finish(None, **extra)


if __name__ == "__main__":
    main(train, Config)

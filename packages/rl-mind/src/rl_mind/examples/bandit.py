"""Three ways to explore a k-armed bandit (Sutton and Barto, chapter 2).

Epsilon-greedy pulls a random arm now and then. UCB pulls the arm whose mean could still be the
highest. The gradient bandit draws arms from a softmax, and learns which to prefer.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from rl_mind import experiment
from rl_mind.actors import EpsilonGreedy, greedy
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv
from rl_mind.experiment import Count, EnvConfig, RunResult, Scale, Setup, UsageError, main

BANDIT, PULLS = "Bandit-v0", 100  # A return is the sum of this many pulls.


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig):
    """Find a bandit's best arm. Each field is a flag."""

    algorithm = "bandit"
    env: str = BANDIT  # A Gymnasium id, with a single observation and discrete actions.
    steps: int = 2000
    num_envs: int = 1
    eval_every: int = 20
    eval_episodes: int = 100
    arms: Count = 10  # The seed draws their means.
    method: Literal["epsilon-greedy", "ucb", "gradient"] = "epsilon-greedy"
    epsilon: float = 0.1  # For epsilon-greedy: the share of random pulls.
    confidence: Scale = 2.0  # For ucb: the book's c, the weight of what is not yet known.
    lr: float = 0.1  # For gradient: the step size.

    def __post_init__(self) -> None:
        super().__post_init__()
        own = {"epsilon-greedy": "epsilon", "ucb": "confidence", "gradient": "lr"}
        self.refuse_flags(f"with --method {self.method}", *{*own.values()} - {own[self.method]})
        if self.env != BANDIT:
            self.refuse_flags(f"unless --env is {BANDIT}", "arms")


def mean_update(mean: Tensor, reward: Tensor, count: Tensor) -> Tensor:
    """The mean of `count` rewards, from the last one and the `mean` of those before it."""
    return mean + (reward - mean) / count


def upper_bound(means: Tensor, counts: Tensor, confidence: float) -> Tensor:
    """`Q(a) + c √(ln t / N(a))` `[k]` at pull `t = Σ N + 1`. It is `inf` where `N(a) = 0`."""
    bonus = confidence * ((counts.sum() + 1).log() / counts).sqrt()
    return (means + bonus).masked_fill(counts == 0, torch.inf)


def preference_update(preferences: Tensor, arm: Tensor, advantage: Tensor, lr: float) -> Tensor:
    """`H(a) + α (R - R̄) (1[a = arm] - π(a))` `[k]`, with `π = softmax(H)`, `R - R̄ = advantage`."""
    pulled = torch.arange(len(preferences)) == arm
    return preferences + lr * advantage * (pulled.float() - preferences.softmax(-1))


class Player(Actor[Action]):
    """`scores` `[k]` are the arms' mean rewards, or for the gradient bandit its preferences."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        self.method, self.confidence = config.method, config.confidence
        self.scores = nn.Parameter(torch.zeros(env.n_actions), requires_grad=False)
        self.counts = nn.Parameter(torch.zeros(env.n_actions), requires_grad=False)

    def forward(self, obs: Tensor) -> Action:
        if self.method == "gradient":
            return Action(self.scores.softmax(-1).multinomial(len(obs), replacement=True))
        is_ucb = self.method == "ucb"
        values = upper_bound(self.scores, self.counts, self.confidence) if is_ucb else self.scores
        return Action(greedy(values.expand(len(obs), -1)))

    def act(self, obs: Tensor) -> Tensor:
        return self.scores.argmax().expand(len(obs))


def make_env(config: Config, num_envs: int, use: str) -> VecEnv:
    """Training, evaluation and test all get the same arms."""
    kwargs: dict[str, object] = {"max_episode_steps": PULLS}
    if config.env == BANDIT:
        means = np.random.default_rng(config.seed).normal(size=config.arms)
        kwargs |= {"k": config.arms, "center": means.tolist(), "spread": 0}
    kwargs |= config.env_kwargs
    if kwargs.get("drift") or kwargs.get("spread"):
        raise UsageError("The test needs the arms that it learnt, so give no drift or spread.")
    return experiment.make_env(replace(config, env_kwargs=kwargs), num_envs, use)


make_actor = Player  # `rl-mind play` builds the player under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, make_env, observations="discrete", actions="discrete")
    if setup.env.n_states > 1:
        raise UsageError(f"{config.env} has several states. Choose another example, such as sarsa.")
    player = make_actor(config, setup.env)
    epsilon = config.epsilon if config.method == "epsilon-greedy" else 0
    collector = TransitionCollector(setup.env, EpsilonGreedy(player, epsilon, setup.env.n_actions))
    scores, counts, baseline = player.scores, player.counts, torch.zeros(())

    with setup.run(player, collector, baseline=baseline) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            step = collector.collect(1)
            for arm, reward in zip(step.action.value, step.reward, strict=True):
                counts[arm] += 1
                baseline.copy_(mean_update(baseline, reward, counts.sum()))
                if config.method == "gradient":
                    scores.copy_(preference_update(scores, arm, reward - baseline, config.lr))
                else:
                    scores[arm] = mean_update(scores[arm], reward, counts[arm])
            run.log(mean_reward=baseline)

    extra = {"reward_per_pull": round(baseline.item(), 6)}  # In training, so with exploration.
    if config.env == BANDIT:
        means = setup.env.make_copy().reset(seed=0)[1]["means"]
        extra["best_arm_share"] = round(float(counts[means.argmax()] / counts.sum()), 6)
    return run.finish(None, **extra)


if __name__ == "__main__":
    main(train, Config)

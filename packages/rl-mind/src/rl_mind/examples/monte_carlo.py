"""On-policy Monte Carlo control (Sutton and Barto, 2018, section 5.4).

Play whole episodes, mostly with the actions that look best. An action's value is the mean of the
returns that have followed it, at every visit. No value is estimated from another.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rl_mind.actors import EpsilonGreedy, greedy
from rl_mind.collectors import EpisodeCollector
from rl_mind.core import Action, Actor
from rl_mind.data import Episode
from rl_mind.env import VecEnv, state_index
from rl_mind.envs import TabularModel, tabular_model
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import (
    Count,
    EnvConfig,
    RunResult,
    Setup,
    TrainingRun,
    main,
    make_tabular_env,
)

BLACKJACK = "Blackjack-v1"


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig):
    """Train Monte Carlo control. Each field is a flag."""

    algorithm = "monte_carlo"
    env: str = BLACKJACK  # A Gymnasium id, with discrete observations or a Tuple of them.
    steps: int = 200_000  # How many environment steps to train for. The last episodes play on.
    num_envs: int = 128  # Episodes between updates, played side by side.
    eval_every: int = 10_000
    eval_episodes: Count = 1000  # One game says little, as it is mostly luck.
    gamma: float = 1.0  # The discount.
    epsilon: float = 0.3  # The share of random actions.


class QTable(Actor[Action]):
    """Takes the action that it values most."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        self.space = env.observation_space
        self.values = nn.Parameter(torch.zeros(env.n_states, env.n_actions), requires_grad=False)

    def forward(self, obs: Tensor) -> Action:  # In training, ties are broken at random.
        return Action(greedy(self.values[state_index(obs, self.space)]))

    def act(self, obs: Tensor) -> Tensor:
        return self.values[state_index(obs, self.space)].argmax(-1)


def return_target(rewards: list[float], gamma: float) -> list[float]:
    """The return `G[t] = rewards[t] + γ G[t + 1]` from each step of one episode.

    Nothing follows the last step, even if a time limit ended the episode.
    """
    returns = [0.0]
    for reward in reversed(rewards):
        returns.append(reward + gamma * returns[-1])
    return returns[:0:-1]


def exact_return(model: TabularModel, policy: Tensor | None = None) -> float:
    """The expected return at Blackjack of an action for each state, or else of the best policy."""
    values, states = np.zeros(model.n_states), np.arange(model.n_states)
    for _ in range(21):  # No game lasts longer.
        q = (model.probability * (model.reward + values[model.next_state])).sum(-1)
        values = q.max(-1) if policy is None else q[states, policy.numpy()[model.observed]]
    return round(float(model.start @ values), 6)


make_env = make_tabular_env  # It adds a time limit, if the environment has none.
make_actor = QTable  # `rl-mind play` builds the table under this name.


def train(config: Config) -> RunResult:
    env = Setup(config, make_env, observations="tabular", actions="discrete").env
    table = make_actor(config, env)
    collector = EpisodeCollector(env, EpsilonGreedy(table, config.epsilon, env.n_actions))
    totals, visits = (torch.zeros_like(table.values, dtype=torch.float64) for _ in range(2))
    # The last table has seen the most, so keep it, and not the one that was luckiest when tested.
    games = make_env(config, config.eval_episodes, "eval")
    evaluator: Evaluator = Evaluator(games, config.eval_every, score=lambda result: result.step)

    def update(episodes: list[Episode]) -> None:
        states = state_index(torch.cat([x.obs for x in episodes]), table.space)
        taken = states, torch.cat([x.action.value for x in episodes])
        targets = [g for x in episodes for g in return_target(x.reward.tolist(), config.gamma)]
        returns = torch.tensor(targets, dtype=torch.float64)
        run.log(error=(returns - table.values[taken]).abs().mean())
        # Unlike +=, this counts every visit where a state and action come up more than once.
        totals.index_put_(taken, returns, accumulate=True)
        visits.index_put_(taken, torch.ones_like(returns), accumulate=True)
        table.values.copy_(totals / visits.clamp(min=1))

    state = {"collector": collector, "totals": totals, "visits": visits}
    with TrainingRun(config.algorithm, config, evaluator, table, **state) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            update(collector.collect(config.num_envs))

    extra = {}
    if config.env == BLACKJACK:  # The model only marks the result. Training never sees it.
        model = tabular_model(env.make_copy())
        extra["expected_return"] = exact_return(model, table.values.argmax(-1))
        extra["optimal_return"] = exact_return(model)
    return run.finish(make_env(config, 100, "test"), **extra)


if __name__ == "__main__":
    main(train, Config)

"""Dyna-Q (Sutton, 1990), in the maze of Sutton and Barto's Figure 8.2.

Q-learning, with a model that remembers what each action last led to. After every real step, the
agent plans: it makes the same update on steps that it draws from the model.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from rl_mind import experiment
from rl_mind.actors import EpsilonGreedy, QTables
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action
from rl_mind.data import Transitions
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import EnvConfig, Index, RunResult, Setup, main

GRID = "GridWorld-Tabular-v0"
WALLS = [(1, 2), (2, 2), (3, 2), (4, 5), (0, 7), (1, 7), (2, 7)]
MAZE = {
    "h": 6,
    "w": 9,
    "obstacle_mask": [[(row, column) in WALLS for column in range(9)] for row in range(6)],
    "pos_agent": (2, 0),
    "pos_goal": (0, 8),
}


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig):
    """Train tabular Dyna-Q. Each field is a flag."""

    algorithm = "dyna_q"
    env: str = GRID  # A Gymnasium id, with discrete observations. The model assumes no chance.
    steps: int = 20_000
    num_envs: int = 1
    eval_every: int = 500
    planning: Index = 50  # Remembered steps to learn from after each real one. 0 is Q-learning.
    lr: float = 0.1  # How far a value moves towards its target.
    gamma: float = 0.95  # The discount.
    epsilon: float = 0.1  # The share of random actions.


class Model(nn.Module):
    """For each state and action, whether it has been tried, and what followed the last time."""

    def __init__(self, n_states: int, n_actions: int) -> None:
        super().__init__()

        def table(dtype: torch.dtype | None = None) -> Tensor:
            return nn.Parameter(torch.zeros(n_states, n_actions, dtype=dtype), requires_grad=False)

        self.tried, self.terminated = table(torch.bool), table(torch.bool)
        self.reward, self.next_obs = table(), table(torch.long)

    def sample(self, count: int) -> Transitions:
        """`count` steps, drawn uniformly from the states and actions that have been tried."""
        pairs = self.tried.nonzero()
        obs, action = at = pairs[torch.randint(len(pairs), (count,))].unbind(-1)
        outcome = self.reward[at], self.next_obs[at], self.terminated[at]
        return Transitions(obs, Action(action), *outcome)


def model_update(model: Model, step: Transitions) -> None:
    """Write `step` `[N]` into the four tables of `model`, at `[step.obs, step.action.value]`."""
    at = step.obs, step.action.value
    model.tried[at], model.terminated[at] = True, step.terminated
    model.reward[at], model.next_obs[at] = step.reward, step.next_obs


def td_target(q: QTables, step: Transitions, gamma: float) -> Tensor:
    """`y = r + γ max_a' Q(s', a')` `[N]`, where `q[step.next_obs]` gives `Q(s', ·)`.

    `y = r` where `step.terminated`. A time limit is no termination: `s'` still has a value there.
    """
    return step.reward + gamma * q[step.next_obs].amax(-1) * ~step.terminated


def make_env(config: Config, num_envs: int, use: str) -> VecEnv:
    """The maze, or another environment, with a time limit if it has none."""
    if config.env != GRID:
        return experiment.make_tabular_env(config, num_envs, use)
    kwargs = MAZE | {"max_steps": 200} | config.env_kwargs
    return experiment.make_env(replace(config, env_kwargs=kwargs), num_envs, use)


def make_actor(config: Config, env: VecEnv) -> QTables:
    return QTables(1, env.n_states, env.n_actions)


def train(config: Config) -> RunResult:
    setup = Setup(config, make_env, observations="discrete", actions="discrete")
    env = setup.env
    q, model = make_actor(config, env), Model(env.n_states, env.n_actions)
    collector = TransitionCollector(env, EpsilonGreedy(q, config.epsilon, env.n_actions))

    def learn(step: Transitions) -> None:
        taken = step.obs, step.action.value
        q[taken] += config.lr * (td_target(q, step, config.gamma) - q[taken])

    with setup.run(q, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            step = collector.collect(1)
            learn(step)
            model_update(model, step)
            learn(model.sample(config.planning))  # As one batch. The book takes them in turn.
            run.log(tried=model.tried.sum())

    # In the maze every way to the goal returns 1, so its length tells more. The shortest is 14.
    tester: Evaluator = Evaluator(make_env(config, 1, "test"), every=0)
    lengths = tester.evaluate(run.best_actor).lengths
    assert lengths is not None
    return run.finish(None, episode_length=int(lengths))


if __name__ == "__main__":
    main(train, Config)

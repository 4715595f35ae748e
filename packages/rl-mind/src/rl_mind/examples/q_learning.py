"""Tabular Q-learning (Watkins, 1989).

Keep a value for each state and action, and after every step move it towards the reward plus the
best value of the next state.
"""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

from rl_mind.actors import EpsilonGreedy
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import Transitions
from rl_mind.env import VecEnv
from rl_mind.envs import random_obstacles
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import (
    TEST_EPISODES,
    Count,
    RunConfig,
    RunResult,
    Scale,
    Share,
    TrainingRun,
    UsageError,
    derive_seed,
    main,
    require_spaces,
    seed_everything,
)

GRID = "GridWorld-Tabular-v0"


@dataclass(frozen=True, kw_only=True)
class Config(RunConfig):
    """Train tabular Q-learning."""

    env: str = GRID
    """A Gymnasium id, with discrete observations and actions, such as FrozenLake-v1."""
    steps: Count = 40_000
    """How many environment steps to train for."""
    size: Count = 10
    """The grid's side. The agent crosses it from corner to corner, at -0.01 a step."""
    obstacles: Share = 0.2
    """The share of the grid's cells that are blocked. The seed decides which."""
    num_envs: Count = 8
    """How many copies of the environment step together."""
    lr: Scale = 0.5
    """How far a value moves towards its target."""
    gamma: Share = 0.99
    """The discount."""
    epsilon: Share = 0.1
    """The share of random actions."""
    initial_value: float = 1.0
    """A hopeful first value draws the agent to what it has not tried."""
    eval_every: Count = 2000
    """Steps between evaluations."""
    eval_episodes: Count = 32
    """Episodes in each."""


class QTable(Actor[Action]):
    """Takes the action that it values most."""

    def __init__(self, env: VecEnv, initial_value: float) -> None:
        super().__init__()
        table = torch.full((env.n_states, env.n_actions), float(initial_value))
        self.values = nn.Parameter(table, requires_grad=False)

    def forward(self, obs: Tensor) -> Action:
        return Action(self.values[obs].argmax(-1))


def td_error(table: QTable, step: Transitions, gamma: float) -> Tensor:
    """`r + γ max Q(s', a') - Q(s, a)`, for each of `[N]` steps."""
    # A time limit is no termination: the state still has a value there.
    next_value = table.values[step.next_obs].amax(-1) * ~step.terminated
    return step.reward + gamma * next_value - table.values[step.obs, step.action.value]


def env_arguments(config: Config) -> dict[str, Any]:
    """The grid's map, or for another environment a time limit if it has none."""
    if config.env != GRID:
        return {"max_episode_steps": gym.spec(config.env).max_episode_steps or 200}
    size, seed = config.size, derive_seed(config.seed, "map")
    start = (size - 1, size - 1)
    try:
        mask = random_obstacles(size, size, config.obstacles, pos_agent=start, seed=seed)
    except ValueError as error:
        raise UsageError(f"--size and --obstacles give no grid: {error}") from error
    return {"h": size, "w": size, "obstacle_mask": mask, "pos_agent": start, "step_reward": -0.01}


def make_env(config: Config, copies: int, use: str) -> VecEnv:
    """Copies of the environment, with seeds of their own for each `use`."""
    seed = derive_seed(config.seed, use)
    return VecEnv(config.env, copies, seed, same_step_reset=True, **env_arguments(config))


def make_actor(config: Config, env: VecEnv) -> QTable:
    require_spaces(env, observations="discrete", actions="discrete")
    return QTable(env, config.initial_value)


def train(config: Config) -> RunResult:
    seed_everything(config.seed)
    env = make_env(config, config.num_envs, "train")
    table = make_actor(config, env)
    collector = TransitionCollector(env, EpsilonGreedy(table, config.epsilon, env.n_actions))
    eval_env = make_env(config, config.eval_episodes, "eval")
    evaluator = Evaluator(eval_env, config.eval_every, ties="latest", cut=True)

    with TrainingRun("q_learning", config, evaluator, table, collector=collector) as run:
        while run.running(collector.steps):  # It also evaluates and saves, when that is due.
            step = collector.collect(1)
            error = td_error(table, step, config.gamma)
            # Where copies took the same action in the same state, one of their updates counts.
            table.values[step.obs, step.action.value] += config.lr * error
            run.log(error=error.abs().mean())

    extra = {}
    if config.env == GRID:
        grid: Any = env.make_copy().unwrapped
        extra["optimal_return"] = round(grid.optimal_return(), 6)
    return run.finish(make_env(config, TEST_EPISODES, "test"), **extra)


if __name__ == "__main__":
    main(train, Config)

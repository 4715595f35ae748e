"""Tabular Q-learning (Watkins, 1989).

Keep a value for each state and action, and after every step move it towards the reward plus the
best value of the next state. With --mask, both the choice and that best value keep to the actions
that the environment's info calls legal.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from rl_mind.actors import EpsilonGreedy
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import Transitions
from rl_mind.env import VecEnv, WithInfo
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
    register_env,
    require_spaces,
    seed_everything,
)

GRID = "GridWorld-Tabular-v0"


@dataclass(frozen=True, kw_only=True)
class Config(RunConfig):
    """Train tabular Q-learning. Taxi has tuned defaults of its own."""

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
    mask: bool = field(default=False, metadata={"omit_default": True})
    """Take only the actions that info["action_mask"] allows, as Taxi gives it."""
    eval_every: Count = 2000
    """Steps between evaluations."""
    eval_episodes: Count = 32
    """Episodes in each."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env != GRID:
            self.refuse_flags(f"unless --env is {GRID}", "size", "obstacles")


def tuned(config: Config) -> Config | None:
    """The defaults for the environment that the command line names."""
    return (
        Config(steps=200_000, num_envs=32, lr=1.0, eval_every=8000)
        if "Taxi" in config.env
        else None
    )


Observation = Tensor | WithInfo[Tensor]
"""States `[N]`. With --mask, each comes with its legal actions."""


def state_of(obs: Observation) -> Tensor:
    return obs.value if isinstance(obs, WithInfo) else obs


def legal(obs: WithInfo[Tensor]) -> Tensor:
    """`[N, n_actions]`, true where an action is allowed."""
    return torch.as_tensor(obs.info.action_mask, dtype=torch.bool)


class QTable(Actor[Action, Observation]):
    """Takes the action that it values most."""

    def __init__(self, env: VecEnv, initial_value: float) -> None:
        super().__init__()
        table = torch.full((env.n_states, env.n_actions), float(initial_value))
        self.values = nn.Parameter(table, requires_grad=False)

    def row(self, obs: Observation) -> Tensor:
        """The values `[N, n_actions]` of the actions, with `-inf` for illegal ones."""
        values = self.values[state_of(obs)]
        return values.masked_fill(~legal(obs), -torch.inf) if isinstance(obs, WithInfo) else values

    def forward(self, obs: Observation) -> Action:
        return Action(self.row(obs).argmax(-1))


def td_error(table: QTable, step: Transitions[Action, Observation], gamma: float) -> Tensor:
    """`r + γ max Q(s', a') - Q(s, a)`, for each of `[N]` steps."""
    # A time limit is no termination: the state still has a value there.
    next_value = table.row(step.next_obs).amax(-1).masked_fill(step.terminated, 0)
    return step.reward + gamma * next_value - table.values[state_of(step.obs), step.action.value]


def env_arguments(config: Config) -> dict[str, Any]:
    """The grid's map, or for another environment a time limit if it has none."""
    if config.env != GRID:
        return {"max_episode_steps": register_env(config.env).max_episode_steps or 200}
    size, seed = config.size, derive_seed(config.seed, "map")
    start = (size - 1, size - 1)
    try:
        mask = random_obstacles(size, size, config.obstacles, pos_agent=start, seed=seed)
    except ValueError as error:
        raise UsageError(f"--size and --obstacles give no grid: {error}") from error
    return {"h": size, "w": size, "obstacle_mask": mask, "pos_agent": start, "step_reward": -0.01}


def make_env(config: Config, copies: int, use: str) -> VecEnv[Any]:
    """Copies of the environment, with seeds of their own for each `use`."""
    seed = derive_seed(config.seed, use)
    env = VecEnv(config.env, copies, seed, same_step_reset=True, **env_arguments(config))
    if config.mask and "action_mask" not in env.make_copy().reset(seed=0)[1]:
        raise UsageError(f'{config.env} gives no info["action_mask"]. Leave out --mask.')
    return env.observe_info("action_mask") if config.mask else env


def make_actor(config: Config, env: VecEnv) -> QTable:
    require_spaces(env, observations="discrete", actions="discrete")
    return QTable(env, config.initial_value)


def train(config: Config) -> RunResult:
    seed_everything(config.seed)
    env = make_env(config, config.num_envs, "train")
    table = make_actor(config, env)
    explorer = EpsilonGreedy(
        table, config.epsilon, env.n_actions, mask=legal if config.mask else None
    )
    collector = TransitionCollector(env, explorer)
    eval_env = make_env(config, config.eval_episodes, "eval")
    evaluator = Evaluator(eval_env, config.eval_every, ties="latest", cut=True)

    counts = {"illegal_actions": 0} if config.mask else {}
    state = {"collector": collector} | ({"counts": counts} if counts else {})
    with TrainingRun("q_learning", config, evaluator, table, **state) as run:
        while run.running(collector.steps):  # It also evaluates and saves, when that is due.
            step = collector.collect(1)
            error = td_error(table, step, config.gamma)
            # Where copies took the same action in the same state, one of their updates counts.
            table.values[state_of(step.obs), step.action.value] += config.lr * error
            if isinstance(step.obs, WithInfo):
                allowed = legal(step.obs).gather(-1, step.action.value[:, None])
                counts["illegal_actions"] += int((~allowed).sum())
            run.log(error=error.abs().mean())

    extra: dict[str, float] = {**counts}
    if config.env == GRID:
        grid: Any = env.make_copy().unwrapped
        extra["optimal_return"] = round(grid.optimal_return(), 6)
    return run.finish(make_env(config, TEST_EPISODES, "test"), **extra)


if __name__ == "__main__":
    main(train, Config, tuned)

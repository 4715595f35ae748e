"""Tabular Q-learning (Watkins, 1989).

Keep a value for each state and action, and after every step move it towards the reward plus the
best value of the next state. With --mask, both the choice and that best value keep to the actions
that the environment's info calls legal.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from rl_mind import experiment
from rl_mind.actors import EpsilonGreedy
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import Transitions
from rl_mind.env import VecEnv, WithInfo, state_index
from rl_mind.envs import random_obstacles
from rl_mind.experiment import Count, EnvConfig, RunResult, Setup, Share, UsageError, main

GRID = "GridWorld-Tabular-v0"


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig):
    """Train tabular Q-learning. Each field is a flag. Taxi has tuned defaults."""

    algorithm = "q_learning"
    env: str = GRID  # A Gymnasium id, with discrete observations, such as FrozenLake-v1.
    steps: int = 40_000
    num_envs: int = 8
    eval_every: int = 2000
    size: Count = 10  # The grid's side. The agent crosses it diagonally, at -0.01 a step.
    obstacles: Share = 0.2  # The share of the grid's cells that are blocked, drawn by the seed.
    lr: float = 0.5  # How far a value moves towards its target.
    gamma: float = 0.99  # The discount.
    epsilon: float = 0.1  # The share of random actions.
    initial_value: float = 1.0  # A hopeful first value draws the agent to what it has not tried.
    mask: bool = field(default=False, metadata={"omit_default": True})
    """Take only the actions that info["action_mask"] allows, as Taxi gives it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env != GRID:
            self.refuse_flags(f"unless --env is {GRID}", "size", "obstacles")


Observation = Tensor | WithInfo[Tensor]
"""States `[N]`. With --mask, each comes with its legal actions."""


def legal(obs: WithInfo[Tensor]) -> Tensor:
    """`[N, n_actions]`, true where an action is allowed."""
    return torch.as_tensor(obs.info.action_mask, dtype=torch.bool)


class QTable(Actor[Action, Observation]):
    """Takes the action that it values most."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        table = torch.full((env.n_states, env.n_actions), float(config.initial_value))
        self.values = nn.Parameter(table, requires_grad=False)
        self.space = env.observation_space

    def state(self, obs: Observation) -> Tensor:
        """The table's rows `[N]`."""
        return state_index(obs.value if isinstance(obs, WithInfo) else obs, self.space)

    def row(self, obs: Observation) -> Tensor:
        """The values `[N, n_actions]` of the actions, with `-inf` for illegal ones."""
        values = self.values[self.state(obs)]
        return values.masked_fill(~legal(obs), -torch.inf) if isinstance(obs, WithInfo) else values

    def forward(self, obs: Observation) -> Action:
        return Action(self.row(obs).argmax(-1))


def td_target(table: QTable, step: Transitions[Action, Observation], gamma: float) -> Tensor:
    """`y = r + γ max_a' Q(s', a')` `[N]`, where `table.row` gives `Q(s', ·)`.

    `y = r` where `step.terminated`. A time limit is no termination: `s'` still has a value there.
    After a termination the row may hold only `-inf`, and `0 × inf` is NaN.
    """
    next_value = table.row(step.next_obs).amax(-1).masked_fill(step.terminated, 0)
    return step.reward + gamma * next_value


def env_arguments(config: Config) -> dict[str, Any]:
    """The grid's map."""
    size, seed = config.size, experiment.derive_seed(config.seed, "map")
    start = (size - 1, size - 1)
    try:
        mask = random_obstacles(size, size, config.obstacles, pos_agent=start, seed=seed)
    except ValueError as error:
        raise UsageError(f"--size and --obstacles give no grid: {error}") from error
    world = {"h": size, "w": size, "obstacle_mask": mask.tolist(), "pos_agent": start}
    return world | {"step_reward": -0.01}


def make_env(config: Config, num_envs: int, use: str) -> VecEnv[Any]:
    """The usual parallel environments, but with this task's arguments and its masks."""
    if config.env == GRID:
        kwargs = env_arguments(config) | config.env_kwargs
        env = experiment.make_env(replace(config, env_kwargs=kwargs), num_envs, use)
    else:
        env = experiment.make_tabular_env(config, num_envs, use)
    if config.mask and "action_mask" not in env.make_copy().reset(seed=0)[1]:
        raise UsageError(f'{config.env} gives no info["action_mask"]. Leave out --mask.')
    return env.observe_info("action_mask") if config.mask else env


make_actor = QTable  # `rl-mind play` builds the table under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, make_env, observations="tabular", actions="discrete")
    table, n_actions = make_actor(config, setup.env), setup.env.n_actions
    explorer = EpsilonGreedy(table, config.epsilon, n_actions, mask=legal if config.mask else None)
    collector = TransitionCollector(setup.env, explorer)
    counts = {"illegal_actions": 0} if config.mask else {}

    def update(step: Transitions[Action, Observation]) -> None:
        taken = table.state(step.obs), step.action.value
        error = td_target(table, step, config.gamma) - table.values[taken]
        # Where environments took the same action in the same state, one of their updates counts.
        table.values[taken] += config.lr * error
        run.log(error=error.abs().mean())

    state: dict[str, Any] = {"counts": counts} if counts else {}
    with setup.run(table, collector, **state) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            step = collector.collect(1)
            update(step)
            if isinstance(step.obs, WithInfo):
                allowed = legal(step.obs).gather(-1, step.action.value[:, None])
                counts["illegal_actions"] += int((~allowed).sum())

    extra: dict[str, float] = {**counts}
    if config.env == GRID:
        grid: Any = setup.env.make_copy().unwrapped
        extra["optimal_return"] = round(grid.optimal_return(), 6)
    return run.finish(None, **extra)


if __name__ == "__main__":
    main(train, Config)

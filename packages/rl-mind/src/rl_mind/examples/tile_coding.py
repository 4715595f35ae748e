"""Semi-gradient SARSA with tile coding, on MountainCar (Sutton and Barto, section 10.1).

Several grids cover the observations, each shifted by a part of a tile. An observation lies in one
tile of each grid, and an action's value there is the sum of those tiles' weights.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rl_mind.actors import EpsilonGreedy, greedy
from rl_mind.collectors import SarsaCollector, SarsaTransitions
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv
from rl_mind.experiment import Count, EnvConfig, RunResult, Setup, UsageError, main


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig):
    """Train linear SARSA on tiles. Each field is a flag."""

    algorithm = "tile_coding"
    env: str = "MountainCar-v0"  # A Gymnasium id, whose observations are a few bounded numbers.
    steps: int = 256_000
    num_envs: int = 32
    eval_every: int = 12_800
    eval_episodes: int = 32
    tilings: Count = 8  # The number of grids.
    tiles: Count = 8  # How many tiles span the range of each number.
    lr: float = 0.3  # How far a value moves towards its target. The tilings share this.
    gamma: float = 1.0  # The discount.
    epsilon: float = 0.0  # The share of random actions. Weights of 0 are hopeful enough to explore.


class TiledValues(Actor[Action]):
    """`weights` `[all tiles, n_actions]` are linear action values. It takes the best action."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        dim, side = env.observation_dim, config.tiles + 1  # A shifted grid needs one more tile.
        if (total := config.tilings * side**dim) > 10**7:
            raise UsageError(f"That makes {total:,} tiles. Choose another --env, or fewer --tiles.")
        space: Any = env.observation_space
        self.low, self.high = torch.tensor(space.low), torch.tensor(space.high)
        self.tiles, self.strides = config.tiles, side ** torch.arange(dim)
        tiling = torch.arange(config.tilings)
        self.first_tiles: Tensor = tiling * side**dim
        # Shifts of 1, 3, 5... parts along the axes keep the grids off one diagonal.
        self.shifts = tiling[:, None] * (2 * torch.arange(dim) + 1) / config.tilings % 1
        self.weights = nn.Parameter(torch.zeros(total, env.n_actions), requires_grad=False)

    def active(self, obs: Tensor) -> Tensor:
        """The index `[N, tilings]` of the tile in which each of `obs` `[N, dim]` lies."""
        place = ((obs - self.low) / (self.high - self.low)).clamp(0, 1) * self.tiles
        cells: Tensor = (place[:, None] + self.shifts).long()  # [N, tilings, dim]
        return self.first_tiles + (cells * self.strides).sum(-1)

    def values(self, obs: Tensor) -> Tensor:
        """`Q(s, ·)` `[N, n_actions]`."""
        return self.weights[self.active(obs)].sum(1)

    def forward(self, obs: Tensor) -> Action:
        return Action(greedy(self.values(obs)))

    def act(self, obs: Tensor) -> Tensor:
        return self.values(obs).argmax(-1)


def td_target(q: TiledValues, step: SarsaTransitions, gamma: float) -> Tensor:
    """`y = r + γ Q(s', a')` `[N]`, where `a'` is `step.next_action.value`.

    `y = r` where `step.terminated`. A time limit is no termination: `s'` still has a value there.
    """
    next_value = q.values(step.next_obs).gather(-1, step.next_action.value[:, None]).squeeze(-1)
    return step.reward + gamma * next_value * ~step.terminated


def weight_update(q: TiledValues, step: SarsaTransitions, target: Tensor, lr: float) -> None:
    """`w ← w + (lr / tilings) (y - Q(s, a)) ∇Q(s, a)`, in place in `q.weights`.

    The gradient is 1 for action `a` in the tiles `q.active(step.obs)`, and 0 elsewhere. Where
    environments share a weight, let one of their updates count: their sum could overshoot.
    """
    tiles, action = q.active(step.obs), step.action.value[:, None]
    error = target - q.weights[tiles, action].sum(-1)
    q.weights[tiles, action] += lr / tiles.shape[-1] * error[:, None]


make_actor = TiledValues  # `rl-mind play` builds the actor under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, observations="bounded vector", actions="discrete")
    q = make_actor(config, setup.env)
    collector = SarsaCollector(setup.env, EpsilonGreedy(q, config.epsilon, setup.env.n_actions))

    with setup.run(q, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            step = collector.collect(1)
            target = td_target(q, step, config.gamma)
            weight_update(q, step, target, config.lr)
            run.log(target=target.mean())
    return run.finish()


if __name__ == "__main__":
    main(train, Config)

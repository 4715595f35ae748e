"""Behaviour cloning, then DAgger (Ross et al., 2011).

Cloning fits a policy to an expert's actions, on the expert's own episodes. One mistake then takes
it to states that it has never seen. DAgger lets the policy play, asks the expert what it would have
done in each state, and adds the answers to the data.

The expert follows GridWorld's shortest paths, or is the best actor of the run that --expert names.
With --demonstrations and no expert to ask, the policy is only cloned.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rl_mind import experiment
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor, TensorStruct
from rl_mind.data import RingBuffer, Transitions
from rl_mind.datasets import load_demonstrations, record_episodes
from rl_mind.env import VecEnv
from rl_mind.envs import random_obstacles
from rl_mind.experiment import Count, EnvConfig, RunResult, Setup, Share, UsageError, main
from rl_mind.nn import ActionScaler, build_encoder, build_normalizer
from rl_mind.support import is_recurrent

GRID = "GridWorld-Tabular-v0"


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig, experiment.NetworkConfig):
    """Imitate an expert. Each field is a flag."""

    algorithm = "imitation"
    steps_label = "gradient steps"
    env: str = GRID  # A Gymnasium id. The grid is 10×10, and any free cell can be the start.
    steps: int = 3000  # How many gradient steps to take.
    num_envs: int = 16
    eval_every: int = 100  # Gradient steps between evaluations.
    expert: Path | None = None  # The folder of a trained run. Its script.py is run.
    demonstrations: str | None = None  # A dataset's file or Minari id, in place of a recording.
    episodes: Count = 3  # How many of the expert's episodes are recorded.
    cloning: Share = 0.2  # The share of the steps that come before DAgger. With 1 there is none.
    rollout_steps: int = 16  # Steps of each parallel environment in a round of DAgger.
    updates: int = 20  # Gradient steps in a round.
    capacity: int = 100_000  # Labelled states to keep, or more if the demonstrations have more.
    batch_size: int = 128  # States in each gradient step.
    hidden: tuple[int, ...] = (64, 64)  # Layer widths of the policy.
    lr: float = 3e-3  # The learning rate.
    trust: bool = field(default=False, metadata={"omit_default": True})
    """Run the expert's script even if none of your own runs has written it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.demonstrations:
            self.refuse_flags("with --demonstrations", "episodes")
        if self.expert is None and self.env != GRID:
            self.refuse_flags("without an --expert to ask", "cloning", "rollout_steps")


@dataclass(frozen=True)
class Labelled(TensorStruct):
    """States `[N, ...]`, and the expert's action in each."""

    obs: Tensor
    action: Tensor


class Policy(Actor[Action]):
    """Gives a continuous action, or the logits of a discrete one."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        space = env.observation_space
        self.normalizer = build_normalizer(space)
        outputs = env.action_dim if env.is_continuous else env.n_actions
        self.net = build_encoder(space, [*config.hidden, outputs])
        self.scaler = ActionScaler(env.action_space, flat=True) if env.is_continuous else None

    def forward(self, obs: Tensor) -> Action:
        outputs = self.net(self.normalizer(obs))
        return Action(self.scaler(outputs.clamp(-1, 1)) if self.scaler else outputs.argmax(-1))


class ShortestPaths(Actor[Action]):
    """In each cell of a GridWorld, the move to the neighbour that is nearest to the goal."""

    def __init__(self, env: VecEnv) -> None:
        super().__init__()
        grid: Any = env.make_copy().unwrapped
        distances = grid.grid_map.distances.flatten()[grid.rules.next_cell]  # `[cells, 4]`.
        self.moves = torch.tensor(distances.argmin(-1), device=env.device)

    def forward(self, obs: Tensor) -> Action:
        return Action(self.moves[obs])


def cloning_loss(policy: Policy, batch: Labelled) -> Tensor:
    """The mean squared error of continuous actions, or the mean cross-entropy of discrete ones.

    `policy.net` takes observations from `policy.normalizer`. It gives logits if `policy.scaler` is
    None, and otherwise actions in [-1, 1], to which `policy.scaler.unscale` brings the expert's.
    """
    outputs = policy.net(policy.normalizer(batch.obs))
    if policy.scaler:
        return nn.functional.mse_loss(outputs, policy.scaler.unscale(batch.action))
    return nn.functional.cross_entropy(outputs, batch.action)


def make_env(config: Config, num_envs: int, use: str) -> VecEnv:
    """The usual parallel environments, but the grid has a map of 20 obstacles for each seed."""
    if config.env == GRID:
        seed = experiment.derive_seed(config.seed, "map")
        mask = random_obstacles(10, 10, 0.2, seed=seed).tolist()
        grid = {"obstacle_mask": mask, "pos_agent": [[1.0] * 10] * 10, "step_reward": -0.01}
        config = replace(config, env_kwargs=grid | config.env_kwargs)
    return experiment.make_env(config, num_envs, use)


make_actor = Policy  # `rl-mind play` builds the policy under this name.


def load_expert(config: Config, env: VecEnv) -> Actor[Action] | None:
    if config.expert is None:
        return ShortestPaths(env) if config.env == GRID else None
    expert: Actor[Action] = experiment.load_best(config.expert, trust=config.trust)
    trained_on = json.loads((config.expert / "config.json").read_bytes()).get("env", config.env)
    if trained_on != config.env:
        raise UsageError(f"--expert was trained on {trained_on}. Add --env {trained_on}.")
    if is_recurrent(expert):
        raise UsageError("--expert must have no memory, since it is asked about single states.")
    return expert.to(config.device)


def teaching(config: Config, env: VecEnv) -> tuple[Transitions, Callable[[Tensor], Tensor] | None]:
    """The steps to clone, and a function that gives the expert's actions, if there is an expert."""
    expert = load_expert(config, env)
    if config.demonstrations:
        return load_demonstrations(config.demonstrations, env), expert.act if expert else None
    if expert is None:
        raise UsageError(f"{config.env} has no expert here. Give --expert or --demonstrations.")
    episodes = record_episodes(env, expert, config.episodes)
    return Transitions.cat([episode.transitions() for episode in episodes]), expert.act


def train(config: Config) -> RunResult:
    kinds: list[Any] = ["discrete", "multi-discrete", "box", "dict"]
    setup = Setup(config, make_env, observations=kinds, actions=["discrete", "bounded box"])
    policy = setup.module(make_actor, config, setup.env)  # Calls it, on the run's device.
    shown, ask_expert = teaching(config, setup.env)
    policy.normalizer.update(shown.obs)
    buffer = RingBuffer[Labelled](max(config.capacity, len(shown)))
    buffer.add(Labelled(shown.obs, shown.action.value))
    optimizer = torch.optim.Adam(policy.parameters(), config.lr, fused=True)
    collector = TransitionCollector(setup.env, policy)
    taken = {"steps": 0}

    @setup.capture  # Replays the tensor operations, without their Python.
    def update(batch: Labelled) -> None:
        loss = cloning_loss(policy, batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)

    with setup.run(policy, collector, taken=taken) as run:
        while run.running(taken["steps"]):  # It also evaluates and saves, when that is due.
            if ask_expert and taken["steps"] >= config.cloning * config.steps:
                visited = collector.collect(config.rollout_steps).obs
                with torch.no_grad():
                    buffer.add(Labelled(visited, ask_expert(visited)))
            for _ in range(config.updates):
                update(buffer.sample(config.batch_size))
                taken["steps"] += 1
    return run.finish()  # Tests the best policy, and draws the learning curve.


if __name__ == "__main__":
    main(train, Config)

"""Five GridWorld tasks for agents with memory, and how well an actor finds its way in them.

The agent sees the colour of its cell, or what it has just bumped into, and never its position.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from gymnasium.wrappers import FlattenObservation

from rl_mind import experiment
from rl_mind.core import RecurrentActor
from rl_mind.env import VecEnv
from rl_mind.envs import random_obstacles
from rl_mind.experiment import TEST_EPISODES, EnvConfig, NetworkConfig, UsageError, is_given
from rl_mind.support import is_vector

MAP_SEED = 0  # Every run of a scenario has the same map, whatever its --seed.
STEP_REWARD = -0.01
ENV_IDS = {"onehot": "GridWorld-OneHot-v0", "mnist": "GridWorld-MNIST-v0"}


def crossing(size: int, n_colors: int, obstacles: float = 0.0) -> dict[str, Any]:
    """From anywhere in the two left columns to the bottom right corner."""
    starts = np.zeros((size, size))
    starts[:, :2] = 1
    ends: dict[str, Any] = {"pos_agent": starts, "pos_goal": (size - 1, size - 1)}
    mask = random_obstacles(size, size, obstacles, seed=MAP_SEED, **ends)
    return {"h": size, "w": size, "n_colors": n_colors, "obstacle_mask": mask, **ends}


SCENARIOS: dict[str, dict[str, Any]] = {
    "s1": crossing(5, n_colors=25),
    "s2": crossing(5, n_colors=5),
    "s3": crossing(10, n_colors=7, obstacles=0.1),
    "s4": crossing(10, n_colors=4, obstacles=0.1),
    # All floors look alike, so the only way to the centre is to count steps from the walls.
    "memory": {"h": 7, "w": 7, "n_colors": 1, "pos_agent": np.ones((7, 7)), "pos_goal": (3, 3)},
}


@dataclass(frozen=True, kw_only=True)
class TaskConfig(EnvConfig, NetworkConfig):
    """The flags that choose the task."""

    scenario: Literal["s1", "s2", "s3", "s4", "memory"] = "s2"
    """s1, s2: 5×5 with 25 or 5 colours. s3, s4: 10×10 with obstacles and 7 or 4 colours.
    memory: 7×7 with one colour and the goal in the centre."""
    obs: Literal["onehot", "mnist"] = "onehot"
    """Show a cell's colour as a one-hot vector, or as a handwritten digit drawn anew each time."""
    env: str | None = None  # type: ignore[assignment]
    """A Gymnasium id with discrete actions, in place of a scenario."""

    def __post_init__(self) -> None:
        super().__post_init__()
        is_chosen = is_given("scenario") or is_given("obs")
        is_chosen |= (self.scenario, self.obs) != (TaskConfig.scenario, TaskConfig.obs)
        if self.env and is_chosen:
            raise UsageError("--env takes the place of --scenario and --obs. Leave one side out.")
        if (self.scenario, self.obs) == ("s1", "mnist"):
            raise UsageError(
                "--obs mnist has 7 digits for floors, but s1 has 25 colours. Choose another "
                "--scenario, or --obs onehot."
            )

    @property
    def task(self) -> str:
        return self.env or f"{self.scenario} {self.obs}"


def make_env(config: TaskConfig, num_envs: int, use: str) -> VecEnv:
    """Parallel environments, with vector observations and a seed of their own for each `use`."""
    seed = experiment.derive_seed(config.seed, use)
    options: dict[str, Any] = {"same_step_reset": True, "device": config.device}
    options |= config.env_kwargs
    if not config.env:
        world = {"map_seed": MAP_SEED, "step_reward": STEP_REWARD, **SCENARIOS[config.scenario]}
        return VecEnv(ENV_IDS[config.obs], num_envs, seed, **(world | options))
    experiment.register_env(config.env)
    env = VecEnv(config.env, num_envs, seed, **options)
    if is_vector(env.observation_space):
        return env
    env.close()
    return VecEnv(config.env, num_envs, seed, wrappers=[FlattenObservation], **options)


@torch.no_grad()
def path_scores(actor: RecurrentActor, config: TaskConfig) -> dict[str, float]:
    """Play the test episodes of a scenario. Other environments have no such scores.

    Returns:
        `success_rate`, the share of episodes that reach the goal, and `path_ratio`, their mean
        length over that of the shortest paths from the same starts. A failure counts in full.
    """
    if config.env:
        return {}
    # The generator is put back, so that `TrainingRun.finish` plays the very same episodes.
    with make_env(config, TEST_EPISODES, "test") as env, torch.random.fork_rng(devices=[]):
        obs, state = env.reset(), actor.initial_state(env.num_envs)
        # Only the score knows the positions, which count the outer wall.
        shortest = sum(x.grid_map.distances[tuple(x.agent_pos - 1)] for x in env.gym_unwrapped)
        playing = torch.ones(env.num_envs, dtype=torch.bool, device=config.device)
        steps = successes = 0
        while playing.any():
            action, state = actor.act(obs, state)
            step = env.step(action)
            steps += int(playing.sum())
            successes += int((playing & step.terminated).sum())
            obs, playing = step.obs, playing & ~step.done
    return {"success_rate": successes / env.num_envs, "path_ratio": round(steps / int(shortest), 4)}

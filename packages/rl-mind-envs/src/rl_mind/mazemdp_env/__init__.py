"""Tabular mazes from the `mazemdp` package. Importing this module registers `MazeMDP-v0`."""

import gymnasium

from rl_mind.mazemdp_env._env import MazeMDPEnv

__all__ = ["MazeMDPEnv"]

if "MazeMDP-v0" not in gymnasium.registry:
    gymnasium.register("MazeMDP-v0", "rl_mind.mazemdp_env:MazeMDPEnv", max_episode_steps=200)

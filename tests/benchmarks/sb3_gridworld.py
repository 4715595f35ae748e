"""Stable-Baselines3's PPO learns a 5×5 grid straight from `gymnasium.make`, with no glue."""

import argparse
import sys

import gymnasium as gym
import torch
from stable_baselines3 import PPO

import rl_mind.envs  # noqa: F401

# Corner to corner: 8 steps at best, and episodes are cut at 25.
GRID = {"h": 5, "w": 5, "n_colors": 4, "pos_agent": (4, 4)}
EPISODES = 100


def play(env, model):
    """Return the share of episodes that reach the goal, and their mean length."""
    reached, steps = 0, 0
    for seed in range(EPISODES):
        obs, terminated, truncated = env.reset(seed=seed)[0], False, False
        while not (terminated or truncated):
            obs, _, terminated, truncated, _ = env.step(model.predict(obs)[0])
            steps += 1
        reached += terminated
    return reached / EPISODES, steps / EPISODES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the one-hot grid only")
    names = ["OneHot"] if parser.parse_args().quick else ["OneHot", "Tabular"]
    torch.set_num_threads(1)
    failed = []
    print(
        "| Environment | Training steps | Episodes solved, before | After "
        "| Mean length, before | After | Shortest path |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for name in names:
        env = gym.make(f"GridWorld-{name}-v0", **GRID)
        model = PPO("MlpPolicy", env, n_steps=512, gamma=0.9, learning_rate=1e-3, seed=0)
        before = play(env, model)
        after = play(env, model.learn(8192))
        shortest = env.unwrapped.grid_map.distances[GRID["pos_agent"]]
        print(
            f"| `{env.spec.id}` | {model.num_timesteps:,} | {before[0]:.0%} | {after[0]:.0%} "
            f"| {before[1]:.1f} | {after[1]:.1f} | {shortest} |"
        )
        if after[0] < 0.95:
            failed.append(f"{env.spec.id}: PPO solves only {after[0]:.0%} of the episodes")
    if failed:
        sys.exit("\n".join(failed))


if __name__ == "__main__":
    main()

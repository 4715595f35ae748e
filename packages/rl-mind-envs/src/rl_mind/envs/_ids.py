"""The Gymnasium ids."""

import gymnasium as gym


def register_ids() -> None:
    """Register every environment of this module."""
    gym.register(
        "CartPoleContinuous-v1", "rl_mind.envs:ContinuousCartPoleEnv", max_episode_steps=500
    )
    for name, class_name in (
        ("OneHot", "GridWorldEnv"),
        ("MNIST", "GridWorldMnistEnv"),
        ("Tabular", "GridWorldTabularEnv"),
    ):
        # With no map seed, each copy of a vector environment would draw a map of its own.
        gym.register(f"GridWorld-{name}-v0", f"rl_mind.envs:{class_name}", kwargs={"map_seed": 0})
    for name, class_name in (
        ("VectorNP", "VectorGridWorldEnv"),
        ("VectorGym", "GymVectorGridWorldEnv"),
    ):
        # Gymnasium's checker would complain that rewards and flags are arrays.
        gym.register(
            f"GridWorld-OneHot-{name}-v0",
            f"rl_mind.envs:{class_name}",
            kwargs={"n_envs": 16},
            disable_env_checker=True,
        )

"""The Gymnasium ids."""

import gymnasium as gym

ENTRY_POINTS = {
    "OneHot": "rl_mind.envs:GridWorldEnv",
    "MNIST": "rl_mind.envs:GridWorldMnistEnv",
    "Tabular": "rl_mind.envs:GridWorldTabularEnv",
}


def register_ids() -> None:
    """Register every environment of this module."""
    gym.register("Bandit-v0", "rl_mind.envs:BanditEnv")
    gym.register(
        "CartPoleContinuous-v1", "rl_mind.envs:ContinuousCartPoleEnv", max_episode_steps=500
    )
    for name, module in {"BitFlip": "_bit_flip", "TokenReversal": "_tokens"}.items():
        batched = f"rl_mind.envs.{module}:make_vec"
        gym.register(f"{name}-v0", f"rl_mind.envs:{name}Env", vector_entry_point=batched)
    gym.register(
        "RandomWalk-v0",
        "rl_mind.envs:RandomWalkEnv",
        vector_entry_point="rl_mind.envs._batched:make_random_walk_vec",
    )
    for name, entry_point in ENTRY_POINTS.items():
        gym.register(
            f"GridWorld-{name}-v0",
            entry_point,
            vector_entry_point=f"rl_mind.envs._batched:make_{name.lower()}_vec",
            # With no map seed, each parallel environment would draw a map of its own.
            kwargs={"map_seed": 0},
        )
    batches = {"VectorNP": "VectorGridWorldEnv", "VectorGym": "GymVectorGridWorldEnv"}
    for name, class_name in batches.items():
        # Gymnasium's checker would complain that rewards and flags are arrays.
        gym.register(
            f"GridWorld-OneHot-{name}-v0",
            f"rl_mind.envs:{class_name}",
            kwargs={"n_envs": 16},
            disable_env_checker=True,
        )

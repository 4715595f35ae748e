"""GridWorld, its MNIST variant and a continuous CartPole. Importing this registers their ids."""

from rl_mind.envs._cartpole import ContinuousCartPoleEnv
from rl_mind.envs._gym_vector import GymVectorGridWorldEnv
from rl_mind.envs._ids import register_ids as _register_ids
from rl_mind.envs._map import GridMap
from rl_mind.envs._mnist import GridWorldMnistEnv
from rl_mind.envs._mnist_download import download_mnist
from rl_mind.envs._mnist_files import load_mnist
from rl_mind.envs._numpy_vector import VectorGridWorldEnv
from rl_mind.envs._obstacles import random_obstacles
from rl_mind.envs._rules import GridRules
from rl_mind.envs._single import GridWorldEnv, GridWorldTabularEnv

__all__ = [
    "ContinuousCartPoleEnv",
    "GridMap",
    "GridRules",
    "GridWorldEnv",
    "GridWorldMnistEnv",
    "GridWorldTabularEnv",
    "GymVectorGridWorldEnv",
    "VectorGridWorldEnv",
    "download_mnist",
    "load_mnist",
    "random_obstacles",
]

_register_ids()

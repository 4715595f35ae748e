"""GridWorld, its MNIST variant and a continuous CartPole. Importing this registers their ids."""

from rl_mind.envs._bandit import BanditEnv
from rl_mind.envs._bit_flip import BitFlipEnv
from rl_mind.envs._cartpole import ContinuousCartPoleEnv
from rl_mind.envs._grid.gym_vector import GymVectorGridWorldEnv
from rl_mind.envs._grid.map import GridMap, GridRules
from rl_mind.envs._grid.numpy_vector import VectorGridWorldEnv
from rl_mind.envs._grid.obstacles import random_obstacles
from rl_mind.envs._grid.single import GridWorldEnv, GridWorldTabularEnv
from rl_mind.envs._ids import register_ids as _register_ids
from rl_mind.envs._mnist.download import download_mnist
from rl_mind.envs._mnist.env import GridWorldMnistEnv
from rl_mind.envs._mnist.files import load_mnist
from rl_mind.envs._old_paths import serve_old_paths as _serve_old_paths
from rl_mind.envs._tabular.model import TabularModel
from rl_mind.envs._tabular.picture import draw_grid
from rl_mind.envs._tabular.random_walk import RandomWalkEnv
from rl_mind.envs._tabular.reading import tabular_model
from rl_mind.envs._tokens import TokenReversalEnv

__all__ = [
    "BanditEnv",
    "BitFlipEnv",
    "ContinuousCartPoleEnv",
    "GridMap",
    "GridRules",
    "GridWorldEnv",
    "GridWorldMnistEnv",
    "GridWorldTabularEnv",
    "GymVectorGridWorldEnv",
    "RandomWalkEnv",
    "TabularModel",
    "TokenReversalEnv",
    "VectorGridWorldEnv",
    "download_mnist",
    "draw_grid",
    "load_mnist",
    "random_obstacles",
    "tabular_model",
]

_register_ids()
_serve_old_paths()

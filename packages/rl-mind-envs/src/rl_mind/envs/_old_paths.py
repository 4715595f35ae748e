"""Where earlier releases defined what their pickles name, so that they still open."""

import sys
from types import ModuleType

from rl_mind.envs._grid.drawing.screen import Screen
from rl_mind.envs._grid.gym_vector import GymVectorGridWorldEnv
from rl_mind.envs._grid.map import GridMap, GridRules, intern_map
from rl_mind.envs._grid.numpy_vector import VectorGridWorldEnv
from rl_mind.envs._grid.obstacles import random_obstacles
from rl_mind.envs._grid.single import GridWorldEnv, GridWorldTabularEnv
from rl_mind.envs._mnist.download import download_mnist
from rl_mind.envs._mnist.env import GridWorldMnistEnv, load_digits
from rl_mind.envs._mnist.files import load_mnist

OLD_PATHS: dict[str, object] = {
    "_drawing.screen.Screen": Screen,
    "_gym_vector.GymVectorGridWorldEnv": GymVectorGridWorldEnv,
    "_map.GridMap": GridMap,
    "_map._shared": intern_map,
    "_mnist.GridWorldMnistEnv": GridWorldMnistEnv,
    "_mnist._digits": load_digits,
    "_mnist_download.download_mnist": download_mnist,
    "_mnist_files.load_mnist": load_mnist,
    "_numpy_vector.VectorGridWorldEnv": VectorGridWorldEnv,
    "_obstacles.random_obstacles": random_obstacles,
    "_rules.GridRules": GridRules,
    "_screen.Screen": Screen,
    "_single.GridWorldEnv": GridWorldEnv,
    "_single.GridWorldTabularEnv": GridWorldTabularEnv,
}


def serve_old_paths() -> None:
    """Make the old paths importable. Python imports `rl_mind.envs` before it looks for one."""
    for path, value in OLD_PATHS.items():
        module, _, name = f"rl_mind.envs.{path}".rpartition(".")
        sys.modules.setdefault(parent := module.rpartition(".")[0], ModuleType(parent))
        # `_mnist` is a package now, and gets the names; the other modules are stand-ins.
        setattr(sys.modules.setdefault(module, ModuleType(module)), name, value)

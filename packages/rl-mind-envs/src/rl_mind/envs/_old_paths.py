"""Where earlier releases defined what their pickles name, so that they still open."""

import pkgutil
import sys
from types import ModuleType

# Old and new paths are relative to `rl_mind.envs`.
OLD_PATHS = {
    "_drawing.screen.Screen": "_grid.drawing.screen:Screen",
    "_gym_vector.GymVectorGridWorldEnv": "_grid.gym_vector:GymVectorGridWorldEnv",
    "_map.GridMap": "_grid.map:GridMap",
    "_map._shared": "_grid.map:intern_map",
    "_mnist.GridWorldMnistEnv": "_mnist.env:GridWorldMnistEnv",
    "_mnist._digits": "_mnist.env:load_digits",
    "_mnist_download.download_mnist": "_mnist.download:download_mnist",
    "_mnist_files.load_mnist": "_mnist.files:load_mnist",
    "_numpy_vector.VectorGridWorldEnv": "_grid.numpy_vector:VectorGridWorldEnv",
    "_obstacles.random_obstacles": "_grid.obstacles:random_obstacles",
    "_rules.GridRules": "_grid.map:GridRules",
    "_screen.Screen": "_grid.drawing.screen:Screen",
    "_single.GridWorldEnv": "_grid.single:GridWorldEnv",
    "_single.GridWorldTabularEnv": "_grid.single:GridWorldTabularEnv",
}


def serve_old_paths() -> None:
    """Make the old paths importable. Python imports `rl_mind.envs` before it looks for one."""
    for path, home in OLD_PATHS.items():
        value = pkgutil.resolve_name(f"rl_mind.envs.{home}")
        module, _, name = f"rl_mind.envs.{path}".rpartition(".")
        sys.modules.setdefault(parent := module.rpartition(".")[0], ModuleType(parent))
        # `_mnist` is a package now, and gets the names; the other modules are stand-ins.
        setattr(sys.modules.setdefault(module, ModuleType(module)), name, value)

"""What version 1.0.0 pickled by name is found. tests/compat opens whole objects."""

import pickle
import subprocess
import sys

import pytest

from rl_mind import envs

DEFINED_IN = {
    "ContinuousCartPoleEnv": "_cartpole",
    "GridMap": "_map",
    "GridRules": "_rules",
    "GridWorldEnv": "_single",
    "GridWorldMnistEnv": "_mnist",
    "GridWorldTabularEnv": "_single",
    "GymVectorGridWorldEnv": "_gym_vector",
    "VectorGridWorldEnv": "_numpy_vector",
    "download_mnist": "_mnist_download",
    "load_mnist": "_mnist_files",
    "random_obstacles": "_obstacles",
}


def old_pickle(name):
    """A class or a function, as it is pickled in a configuration or a `partial`."""
    return f"crl_mind.envs.{DEFINED_IN[name]}\n{name}\n.".encode()


@pytest.mark.parametrize("name", DEFINED_IN)
def test_a_pickled_class_or_function_is_the_public_one(name):
    assert pickle.loads(old_pickle(name)) is getattr(envs, name)


def test_an_old_path_can_be_the_first_import_of_a_process():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(3, 4).h)"
    output = subprocess.check_output([sys.executable, "-c", code], input=old_pickle("GridMap"))
    assert int(output) == 3

"""Absurd sizes are refused before they fill the memory, which is capped in case they are not."""

import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

PROGRAM = """
import resource, sys
{imports}
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
for call in sys.argv[1:]:
    try:
        eval(call)
        print("accepted")
    except ValueError as error:
        print(error)
"""


def check_refusals(imports, calls):
    command = [sys.executable, "-c", PROGRAM.format(imports=imports), *calls]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    for (call, name), message in zip(calls.items(), done.stdout.splitlines(), strict=True):
        assert name in message and re.search("at most|GB of memory", message), (call, message)


def test_too_many_copies_are_refused():
    imports = "import gymnasium as gym; from rl_mind import batched, envs, mazemdp_env"
    calls = {
        "envs.VectorGridWorldEnv(n_envs=10**8)": "n_envs",
        "envs.VectorGridWorldEnv(n_envs=10**6, n_colors=1000)": "n_envs",
        "envs.GymVectorGridWorldEnv(10**8)": "n_envs",
        "envs.GymVectorGridWorldEnv(5 * 10**6)": "n_envs",
        "gym.make_vec('GridWorld-OneHot-v0', 10**8)": "num_envs",
        "gym.make_vec('GridWorld-OneHot-v0', 10**8, render_mode='rgb_array')": "num_envs",
        "gym.make_vec('GridWorld-MNIST-v0', 2 * 10**5, image_size=28)": "num_envs",
        "batched.make_simulator('CartPole-v1', 10**8)": "num_envs",
        "batched.make_simulator('FrozenLake-v1', 5 * 10**6)": "num_envs",
        "batched.Draws(5 * 10**6)": "num_envs",
        "mazemdp_env.MazeMDPEnv(kwargs={'width': 10**5, 'height': 10**5})": "width",
        "mazemdp_env.MazeMDPEnv(kwargs={'width': 999, 'height': 999, 'walls': []})": "width",
    }
    check_refusals(imports, calls)


def test_too_large_networks_are_refused():
    calls = {
        "nn.build_mlp([4, 10**6, 10**6, 2])": "sizes",
        "nn.build_mlp([4, *[4096] * 10**3])": "sizes",
        "nn.EnsembleMLP([4, 64, 1], 10**8)": "n_members",
        "nn.RunningNormalizer((10**5, 10**5))": "shape",
        "nn.zero_state(torch.nn.GRU(2, 64), 10**10)": "batch_size",
    }
    check_refusals("import torch; from rl_mind import nn", calls)

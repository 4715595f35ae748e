"""Put one installed distribution to work: `python smoke.py NAME`.

Runs in an environment that holds that distribution and its declared needs, and nothing else.
"""

import importlib
import sys
from importlib import metadata
from pathlib import Path

# Adapters whose import may fail, with the install command, when their library is missing.
ADAPTERS = {"mazemdp_env", "profiles"}


def expect(holds: bool, claim: str) -> None:
    if not holds:
        sys.exit(f"Expected that {claim}.")


def import_modules(name: str) -> None:
    files = {file.as_posix() for file in metadata.files(name) or []}
    expect(
        ("rl_mind/__init__.py" in files) == (name == "rl-mind")
        and "rl_mind/__init__.pyi" not in files,
        "only the meta-package ships rl_mind/__init__",
    )
    for module in sorted({file.split("/")[1] for file in files if file.startswith("rl_mind/")}):
        if module in ("__init__.py", "__main__.py", "__pycache__", "py.typed"):
            continue
        expect(f"rl_mind/{module}/py.typed" in files, f"{module} is a sub-package with a py.typed")
        try:
            loaded = importlib.import_module(f"rl_mind.{module}")
        except ImportError as error:
            if module not in ADAPTERS or "pip install" not in str(error):
                raise
        else:
            installed = (
                Path(str(loaded.__file__)).resolve().is_relative_to(Path(sys.prefix).resolve())
            )
            expect(installed, f"{module} comes from this environment")


def core() -> None:
    import torch

    from rl_mind.core import Action
    from rl_mind.data import ReplayBuffer, Transitions

    obs = torch.arange(3.0).unsqueeze(1)
    buffer = ReplayBuffer[Action](2)
    buffer.add(Transitions(obs, Action(obs), torch.ones(3), obs + 1, torch.zeros(3).bool()))
    expect(bool(buffer.sample(16).obs.min() >= 1), "a full buffer drops its oldest row")


def envs() -> None:
    import gymnasium

    importlib.import_module("rl_mind.envs")
    env = gymnasium.make("CartPoleContinuous-v1")
    env.reset(seed=0)
    expect(env.step(env.action_space.sample())[1] == 1, "a CartPole step pays 1")
    simulators = metadata.entry_points(group="rl_mind.simulators")
    expect(callable(simulators["CartPole-v1"].load()), "its simulators are announced")
    expect("torch" not in sys.modules, "the environments load no torch")


def collect() -> None:
    from rl_mind.actors import RandomActor
    from rl_mind.collectors import RolloutCollector
    from rl_mind.env import VecEnv

    with VecEnv("CartPole-v1", 2, seed=0, same_step_reset=True) as env:
        rollout = RolloutCollector(env, RandomActor(env.action_space)).collect(5)
    expect(rollout.obs.shape == (5, 2, 4), "a rollout is [steps, copies, observation]")


def evaluate() -> None:
    from rl_mind.actors import RandomActor
    from rl_mind.core import Action
    from rl_mind.env import VecEnv
    from rl_mind.evaluation import Evaluator

    with VecEnv("CartPole-v1", 3, seed=0) as env:
        returns = Evaluator[Action](env, every=1).run(RandomActor(env.action_space))
    expect(returns.shape == (3,) and bool(returns.min() > 0), "each copy plays an episode")


def meta() -> None:
    import rl_mind

    expect(not {"torch", "gymnasium"} & set(sys.modules), "`import rl_mind` loads nothing heavy")
    expect(rl_mind.Evaluator is rl_mind.evaluation.Evaluator, "the top-level names resolve")
    (command,) = metadata.entry_points(group="console_scripts", name="rl-mind")
    expect(callable(command.load()), "the command is installed")
    evaluate()


TRIALS = {
    "rl-mind-core": core,
    "rl-mind-envs": envs,
    "rl-mind-collect": collect,
    "rl-mind-eval": evaluate,
    "rl-mind": meta,
}

if __name__ == "__main__":
    import_modules(sys.argv[1])
    TRIALS[sys.argv[1]]()
    print(f"{sys.argv[1]} {metadata.version(sys.argv[1])} works.")

import re
import subprocess
import sys
from pathlib import Path

USER_CODE = """
from torch import Tensor
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, Actor, RecurrentActor, StochasticAction
from rl_mind.data import ReplayBuffer, RecurrentRollout, SequenceBuffer, minibatches
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.nn import RNNState

def use(
    env: VecEnv, obs: Tensor, actor: Actor[{kind}], memory: RecurrentActor[{kind}, RNNState]
) -> None:
    buffer = ReplayBuffer[{kind}](10)
    windows = SequenceBuffer[RecurrentRollout[{kind}, RNNState]](10, 2)
    rollouts: RolloutCollector[{kind}] = RolloutCollector(env, actor)
    buffer.add(TransitionCollector(env, actor).collect(1))
    windows.add(RolloutCollector(env, memory).collect(1))
    Evaluator[{kind}](env, 1).run(memory)
    print(RolloutCollector(env, memory).collect(1).state[0].hidden)
    print(actor(obs).log_prob)
    print(buffer.sample(1).action.log_prob)
    print(windows.sample(1).steps.action.log_prob)
    print(TransitionCollector(env, actor).collect(1)[:1].action.log_prob)
    print(EpisodeCollector(env, actor).collect(1)[0].action.log_prob)
    print(next(minibatches(rollouts.collect(1).flatten(), 1)).action.log_prob)
    print(RolloutCollector(env, memory).collect(1).action.log_prob)
    print(TransitionCollector(env, memory).collect(1).action.log_prob)
"""


def test_log_prob_is_flagged_exactly_where_the_actor_has_none(tmp_path):
    for kind in ("Action", "StochasticAction"):
        (tmp_path / f"uses_{kind}.py").write_text(USER_CODE.format(kind=kind))
    # From the root, to share the settings and the cache of the project's own type check.
    command = [sys.executable, "-m", "mypy", *tmp_path.glob("*.py")]
    report = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    errors = re.findall(r"uses_(\w+)\.py:(\d+): error: (.*?)  \[", report.stdout)
    lines = [n for n, line in enumerate(USER_CODE.splitlines(), 1) if ".log_prob" in line]
    expected = [("Action", str(n), '"Action" has no attribute "log_prob"') for n in lines]
    assert errors == expected, report.stdout + report.stderr

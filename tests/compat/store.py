"""Write the fixtures of a release, with its own code: `python -m tests.compat.store VERSION`.

`objects-VERSION.zip` holds a pickle of each of `objects.CASES`, and what it went on to do.
`runs-VERSION.zip` holds two tiny folders of each example: one finished, one stopped half-way.
"""

import contextlib
import json
import pickle
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from rl_mind.__main__ import main
from rl_mind.evaluation import Evaluator
from tests.compat import objects

HERE = Path(__file__).parent
BRIEF = "--steps 256 --num-envs 2 --eval-every 64 --eval-episodes 2 --quiet"
ON_POLICY = "--rollout-steps 16 --hidden 4 3"
OFF_POLICY = "--warmup 32 --batch-size 8 --capacity 50 --hidden 4"
RUNS = {
    "ppo": f"ppo {ON_POLICY} --epochs 2",
    "ppo-continuous": f"ppo {ON_POLICY} --epochs 2 --env Pendulum-v1 --no-normalize --seed 3",
    "a2c": f"a2c {ON_POLICY}",
    "reinforce": "reinforce --hidden 4",
    "dqn": f"dqn {OFF_POLICY} --updates 2",
    "dqn-prioritized": f"dqn {OFF_POLICY} --updates 2 --prioritized",
    "ddpg": f"ddpg {OFF_POLICY}",
    "td3": f"td3 {OFF_POLICY} --env CartPoleContinuous-v1",
    "sac": f"sac {OFF_POLICY}",
    "tqc": f"tqc {OFF_POLICY}",
    "q_learning": "q_learning --size 3",
    "recurrent_ppo": "recurrent_ppo --hidden 4 --features 4 --batch-copies 2 --epochs 1",
    "drqn": "drqn --hidden 4 --features 4 --warmup 32 --buffer-size 40 --window 4 --updates 1",
}


def flags_of(run):
    """The example's name, and its flags."""
    name, *flags = f"{RUNS[run]} {BRIEF}".split()
    return name, flags


def store_objects(folder):
    expected = {}
    for name in objects.CASES:
        pickled = pickle.dumps(objects.made(name))
        (folder / f"{name}.pickle").write_bytes(pickled)
        expected[name] = objects.used(name, pickle.loads(pickled))
    (folder / "expected.json").write_text(json.dumps(expected))


def store_runs(folder):
    evaluate = Evaluator.run_if_needed

    def press_ctrl_c_half_way(evaluator, steps, actor):
        if steps >= 128:
            signal.raise_signal(signal.SIGINT)
        return evaluate(evaluator, steps, actor)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for run in RUNS:
        name, flags = flags_of(run)
        for state, hook in (("finished", evaluate), ("stopped", press_ctrl_c_half_way)):
            with (
                patch.object(Evaluator, "run_if_needed", hook),
                contextlib.suppress(SystemExit),
            ):
                main(["train", name, *flags, "--out", str(folder / state / run)])
    for unread in [*folder.rglob("curve.png"), *folder.rglob("events.*")]:
        unread.unlink()


if __name__ == "__main__":
    for kind, store in (("objects", store_objects), ("runs", store_runs)):
        with tempfile.TemporaryDirectory() as scratch:
            store(Path(scratch))
            shutil.make_archive(str(HERE / f"{kind}-{sys.argv[1]}"), "zip", scratch)

"""What a user meets at the command line: the JSON line, refusals, and Ctrl-C."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ppo
import reporting
import train
from rl_mind import checkpoint
from rl_mind.evaluation import EvalResult

SHORT = "--steps 128 --num-envs 2 --rollout-steps 32 --epochs 1 --eval-episodes 2"


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `hatch run train LINE` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NOTEBOOK_PROFILE", raising=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["train.py", *line.split()])
        train.main()

    return run


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_default_is_ppo_with_a_bar_a_json_line_and_a_video(command, capsys):
    command(f"{SHORT} --video")
    out, err = capsys.readouterr()
    line = json.loads(out.splitlines()[-1])
    assert list(line) == ["mean_return", "steps", "seconds"]
    assert line["steps"] == 128
    (folder,) = Path("outputs").glob("ppo-*")
    assert "100%" in err and "return " in err and str(folder) in err
    (video,) = folder.glob("videos/*.mp4")
    assert video.read_bytes()[4:8] == b"ftyp"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pop", "no example named 'pop'. Choose from: a2c, "),
        ("reporting", "no example named"),
        ("ppo --env CartPol-v1", "CartPol"),
        ("ppo --env FrozenLake-v1", "needs vector observations"),
        ("dqn --env Pendulum-v1", "needs discrete actions, but those of Pendulum-v1 are Box"),
        ("a2c --env Pendulum-v1", "needs discrete actions"),
        ("reinforce --env Pendulum-v1", "needs discrete actions"),
        *[(f"{x} --env CartPole-v1", "bounded vector") for x in ("ddpg", "td3", "sac", "tqc")],
        ("q_learning --env CartPole-v1", "needs discrete observations"),
        ("q_learning --obstacles 0.99", "give no grid"),
        ("tqc --kept 1000", "--kept must be at most"),
        ("ppo --steps 0", "--steps must be 1 or more, got 0"),
        ("ppo --hidden 8 0", "--hidden must be 1 or more"),
        ("ppo --gamma 1.5", "--gamma must be from 0 to 1"),
        ("ppo --lr nan", "--lr must be"),
        ("ppo --seed -1", "--seed must be"),
        ("ppo --resume", "outputs holds no checkpoint"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(command, line, message, capsys):
    with pytest.raises(SystemExit) as stop:
        command(line)
    assert stop.value.code
    assert message in f"{stop.value.code} {capsys.readouterr().err}"
    assert not list(Path().iterdir())


def test_an_earlier_run_is_neither_overwritten_nor_resumed_with_other_settings(command):
    command(f"{SHORT} --out run")
    before = files("run")
    with pytest.raises(SystemExit, match="not an empty folder"):
        command(f"{SHORT} --out run")
    with pytest.raises(SystemExit, match="seed was 0 and is now 1"):
        command(f"{SHORT} --out run --resume --seed 1")
    with pytest.raises(SystemExit, match="example was ppo and is now a2c"):
        command("a2c --out run --resume")
    assert files("run") == before


def test_resume_finds_the_run_with_the_same_settings(command, capsys):
    command(SHORT)
    (first,) = Path("outputs").iterdir()
    command(f"{SHORT} --seed 1")
    capsys.readouterr()
    command(f"{SHORT} --resume")
    assert capsys.readouterr().err.endswith(f"{first}\n")
    assert len(list(Path("outputs").iterdir())) == 2


def test_flags_override_the_defaults_tuned_for_an_environment():
    config = reporting.parse(ppo.Config, ppo.tuned, ["--env", "Acrobot-v1", "--lam", "0"])
    assert config.steps == ppo.TUNED["Acrobot-v1"].steps != ppo.Config().steps
    assert config.lam == ppo.Config(lam=0).lam == 0


def test_of_two_equal_evaluations_the_later_is_best():
    def score(step, mean):
        return reporting.latest_best(EvalResult(step, torch.tensor([mean]), False))

    assert score(1000, 500.0) < score(2000, 500.0)
    assert score(10**7, 499.99) < score(1000, 500.0)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_saves(tmp_path):
    flags = [*SHORT.split(), "--steps", "100000000", "--eval-every", "64", "--out", str(tmp_path)]
    with subprocess.Popen(
        [sys.executable, train.__file__, *flags],
        stderr=subprocess.PIPE,
        text=True,
        # A test run started in the background ignores SIGINT, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            shown = ""
            while "return" not in shown:  # The progress bar has an evaluation to show.
                shown = process.stderr.readline()
                assert shown
            process.send_signal(signal.SIGINT)
            err = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    progress = {}
    checkpoint.load(tmp_path / "checkpoint", progress=progress)
    assert process.returncode == 130
    assert progress["steps"] > 0
    assert f"Saved at step {progress['steps']:,}. To carry on, add: --resume --out" in err
    assert "Traceback" not in err

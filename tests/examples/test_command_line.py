"""What a user meets at the command line: the JSON line, refusals, and Ctrl-C."""

import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rl_mind import checkpoint
from rl_mind.__main__ import _NAMES, main
from rl_mind.examples import ppo
from rl_mind.experiment import parse_flags

SHORT = "--steps 128 --num-envs 2 --rollout-steps 32 --epochs 1 --eval-episodes 2"


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `rl-mind LINE` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NOTEBOOK_PROFILE", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda line: main(line.split())


def last_line(capsys):
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_default_is_ppo_with_a_bar_a_json_line_and_a_video(command, capsys):
    command(f"train {SHORT} --video")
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
        ("scenarios", "no example named"),
        ("ppo --env CartPol-v1", "CartPol"),
        ("ppo --env FrozenLake-v1", "needs box or multi-discrete or dict observations"),
        ("dqn --env Pendulum-v1", "needs discrete actions, but those of Pendulum-v1 are Box"),
        ("a2c --env Pendulum-v1", "needs discrete actions"),
        ("reinforce --env Pendulum-v1", "needs discrete actions"),
        *[(f"{x} --env CartPole-v1", "bounded box") for x in ("ddpg", "td3", "sac", "tqc")],
        ("q_learning --env CartPole-v1", "needs tabular observations"),
        ("q_learning --obstacles 0.99", "give no grid"),
        ("tqc --kept 1000", "--kept must be at most"),
        ("ppo --steps 0", "--steps must be 1 or more, got 0"),
        ("ppo --hidden 8 0", "--hidden must be 1 or more"),
        ("ppo --gamma 1.5", "--gamma must be from 0 to 1"),
        ("ppo --lr nan", "--lr must be"),
        ("ppo --lr inf", "--lr must be finite"),
        ("ppo --num-envs 100000000", "GB of memory"),
        ("ppo --seed -1", "--seed must be"),
        ("ppo --resume", "outputs holds no checkpoint"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(command, line, message, capsys):
    with pytest.raises(SystemExit) as stop:
        command(f"train {line}")
    assert stop.value.code
    assert message in f"{stop.value.code} {capsys.readouterr().err}"
    assert not list(Path().iterdir())


def test_an_earlier_run_is_neither_overwritten_nor_resumed_with_other_settings(command):
    command(f"train {SHORT} --out run")
    before = files("run")
    with pytest.raises(SystemExit, match="not an empty folder"):
        command(f"train {SHORT} --out run")
    with pytest.raises(SystemExit, match="seed was 0 and is now 1"):
        command(f"train {SHORT} --out run --resume --seed 1")
    with pytest.raises(SystemExit, match="example was ppo and is now a2c"):
        command("train a2c --out run --resume")
    assert files("run") == before


def test_resume_finds_the_run_with_the_same_settings(command, capsys):
    command(f"train {SHORT}")
    (first,) = Path("outputs").iterdir()
    command(f"train {SHORT} --seed 1")
    capsys.readouterr()
    command(f"train {SHORT} --resume")
    assert capsys.readouterr().err.endswith(f"{first}\n")
    assert len(list(Path("outputs").iterdir())) == 2


def test_flags_override_the_defaults_tuned_for_an_environment():
    config = parse_flags(ppo.Config, args=["--env", "Acrobot-v1", "--lam", "0"])
    assert config.steps == 122_880 != ppo.Config().steps
    assert config.lam == ppo.Config(lam=0).lam == 0


def test_more_steps_extend_a_finished_run_and_say_what_that_does(command, capsys):
    command(f"train {SHORT} --seed 2 --eval-every 64")
    (folder,) = Path("outputs").iterdir()
    capsys.readouterr()
    command(f"train {SHORT} --seed 2 --eval-every 64 --resume --steps 256")
    out, err = capsys.readouterr()
    assert "from 128 to 256 steps" in err and "from 100% to 50%" in err
    assert json.loads(out)["steps"] == 256
    command(f"train --resume --out {folder} --steps 384")  # The folder gives the other settings.
    assert last_line(capsys) == json.loads((folder / "result.json").read_text())
    history = checkpoint.read(folder / "checkpoint", "evaluator")["history"]
    assert [result["step"] for result in history] == list(range(64, 385, 64))
    lr = checkpoint.read(folder / "checkpoint", "optimizer")["param_groups"][0]["lr"]
    assert lr == pytest.approx(ppo.Config().lr * (1 - 320 / 384))
    before = files(folder)
    with pytest.raises(SystemExit, match="steps was 384 and is now 256"):
        command(f"train --resume --out {folder} --steps 256")
    assert files(folder) == before


def test_play_finds_the_latest_run_and_repeats_its_test(command, capsys):
    command(f"train {SHORT} --seed 1")
    command(f"train {SHORT}")
    expected = {"mean_return": last_line(capsys)["mean_return"], "episodes": 100}
    command("play --video")
    assert last_line(capsys) == expected
    (video,) = Path("outputs").glob("*/videos/*.mp4")
    folder = video.parents[1]
    (folder / "checkpoint").unlink()  # As users do, to save space.
    command(f"play {folder}")
    assert last_line(capsys) == expected


@pytest.mark.parametrize(
    ("line", "damaged", "message"),
    [
        ("play", None, "no run under outputs"),
        ("play nowhere", None, "not a run's folder"),
        ("play run/best.pt", None, "not a run's folder"),
        ("play run --episodes 0", None, "--episodes must be 1 or more"),
        ("play run", "config.json", "config.json is damaged"),
        ("play run", "checkpoint", "truncated or damaged"),
        ("train --resume --out run", "config.json", "config.json is damaged"),
        ("train --out run/best.pt/x", None, "Cannot write in --out"),
        ("copy nothing", None, "no example named"),
    ],
)
def test_a_wrong_folder_gets_a_message(command, line, damaged, message):
    command(f"train {SHORT} --out run")
    if damaged:
        Path("run", damaged).write_bytes(Path("run", damaged).read_bytes()[:99])
    before = files(".")
    with pytest.raises(SystemExit, match=message):
        command(line)
    assert files(".") == before


def test_an_edited_copy_is_never_overwritten_and_its_runs_play_as_it_was(command, capsys):
    command("copy ppo")
    script = Path("ppo.py")
    assert script.read_bytes() == Path(ppo.__file__).read_bytes()
    # The same weights, with another meaning: the installed example would play them wrongly.
    script.write_bytes(script.read_bytes().replace(b"likeliest(self", b"likeliest(-self"))
    with pytest.raises(SystemExit, match="already exists"):
        command("copy ppo")
    assert b"likeliest(-self" in script.read_bytes()

    output = subprocess.check_output([sys.executable, script, *SHORT.split(), "--out", "run"])
    script.unlink()
    capsys.readouterr()
    command("play run")
    assert last_line(capsys)["mean_return"] == json.loads(output)["mean_return"]
    Path("run/script.py").write_bytes(Path(ppo.__file__).read_bytes())
    command("play run")
    assert last_line(capsys)["mean_return"] != json.loads(output)["mean_return"]


@pytest.mark.parametrize("name", _NAMES)
def test_each_copy_runs_alone(name, command, capsys, monkeypatch):
    command(f"copy {name}")
    monkeypatch.setattr(sys, "argv", [f"{name}.py", "--help"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(f"{name}.py", run_name="__main__")
    assert stop.value.code == 0
    assert "--steps" in capsys.readouterr().out


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_saves(tmp_path):
    flags = [*SHORT.split(), "--steps", "100000000", "--eval-every", "64", "--out", str(tmp_path)]
    # On a terminal the progress bar is drawn often, so there is less to wait for.
    start = "import sys, rl_mind.__main__ as m; sys.stderr.isatty = lambda: True; m.main()"
    with subprocess.Popen(
        [sys.executable, "-c", start, "train", *flags],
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

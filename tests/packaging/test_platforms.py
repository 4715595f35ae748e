"""What is installed, and what is said, on platforms other than the one that runs the tests."""

import errno
import subprocess
import sys
import tomllib
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from packaging.requirements import Requirement

from dependencies import development
from rl_mind.__main__ import main
from rl_mind.evaluation._mp4 import write_mp4
from workspace import META, ROOT, Distribution

HATCH = tomllib.loads((ROOT / "hatch.toml").read_text("utf-8"))["envs"]["default"]


def test_training_installs_only_the_members_and_the_checks_bring_the_rest():
    assert [Requirement(line).name for line in HATCH["dependencies"]] == ["torch"]
    assert "extras" not in HATCH["scripts"]["train"]
    for script in ("test", "lint", "check-api", "results", "bump", "release"):
        assert HATCH["scripts"][script][0] == "extras"


@pytest.mark.parametrize("python", ["3.11", "3.13", "3.14"])
@pytest.mark.parametrize("machine", ["x86_64", "AMD64", "arm64", "aarch64"])
def test_box2d_is_asked_for_exactly_where_it_has_a_wheel(python, machine):
    platform = {"python_version": python, "platform_machine": machine, "extra": "all"}
    needs = [*development(), *Distribution(META).requirements]
    asked = [need.marker.evaluate(platform) for need in needs if need.name == "box2d"]
    assert asked == [python != "3.14" and machine != "aarch64"] * 2


def test_the_command_tells_pip_and_hatch_users_how_to_get_a_simulator(tmp_path, monkeypatch):
    def make(*_, **__):
        raise gym.error.DependencyNotInstalled("Box2D is missing")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gym, "make", make)
    with pytest.raises(SystemExit, match=r"Box2D is missing\n.*\.\[all\].*`hatch run extras`"):
        main(["train", "--env", "LunarLander-v3"])


def test_only_a_package_without_a_wheel_turns_a_failure_into_a_skip(tmp_path):
    conftest = (ROOT / "tests" / "conftest.py").read_text("utf-8")
    (tmp_path / "conftest.py").write_text(conftest + "NO_WHEEL = ['box2d']\n")
    (tmp_path / "test_it.py").write_text(
        "def test_box2d(): raise RuntimeError('in its worker: Box2D is not installed')\n"
        "def test_mujoco(): raise RuntimeError('MuJoCo is not installed')\n"
    )
    command = [sys.executable, "-m", "pytest", "-rfs", "-o", f"pythonpath='{ROOT / '.ci'}'"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "box2d has no wheel" in report and "FAILED test_it.py::test_mujoco" in report
    assert "1 failed, 1 skipped" in report


def test_ffmpegs_log_is_reported_when_the_pipe_breaks_as_on_windows(tmp_path, monkeypatch):
    def stopped_ffmpeg(command, stdin, stderr):
        stderr.write(b"No space left on device")
        process = mock.Mock(returncode=1)
        process.stdin.write.side_effect = OSError(errno.EINVAL, "Invalid argument")
        return process

    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", "ffmpeg")
    monkeypatch.setattr(subprocess, "Popen", stopped_ffmpeg)
    with pytest.raises(OSError, match=r"ffmpeg could not write .*No space left"):
        write_mp4([np.zeros((2, 2, 3), np.uint8)], tmp_path, 10)
    assert list(tmp_path.iterdir()) == []

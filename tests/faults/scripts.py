"""Running commands and scripts in this process, as a user would in a new one."""

import json
import runpy
from pathlib import Path
from unittest.mock import patch

from rl_mind.__main__ import main
from rl_mind._common.code._importing import fresh_modules

BRIEF = "--num-envs 2 --eval-every 64 --eval-episodes 2 --hidden 4 --quiet"
PPO = f"--steps 128 --rollout-steps 16 --epochs 1 {BRIEF}"
DQN = f"--steps 256 --warmup 32 --batch-size 8 --updates 2 {BRIEF}"
SAC = f"--steps 128 --warmup 32 --batch-size 8 {BRIEF}"


def command(line):
    with fresh_modules({"myenv"}):
        main(line.split())


def python(line):
    with patch("sys.argv", line.split()), fresh_modules({"helper", "nets", "myenv"}):
        return runpy.run_path(line.split()[0], run_name="__main__")


def edit(file, *pairs):
    text = Path(file).read_text("utf-8")
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    Path(file).write_text(text, "utf-8")


def last_line(capsys):
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def files(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}

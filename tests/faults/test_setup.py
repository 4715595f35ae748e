"""What `Setup`, the shared flags and the variants do for an example."""

import ast
import enum
import json
import math
import tomllib
from dataclasses import dataclass, field, fields, replace
from importlib import import_module, resources
from pathlib import Path
from typing import Annotated

import pytest
import torch

from rl_mind import checkpoint
from rl_mind.examples import dqn, drqn, ppo, td3
from rl_mind.experiment import AgentConfig, Between, UsageError, parse_flags, play
from rl_mind.runs._settings import config_from, is_stored_as
from tests.faults.scripts import SAC, command, edit, last_line, python


@pytest.mark.parametrize("name", ["plain_dqn", "dqn", "ppo", "ddpg", "td3", "sac"])
def test_an_example_needs_few_of_the_librarys_names_and_its_help_prints_anywhere(name, capsys):
    example = import_module(f"rl_mind.examples.{name}")
    tree = ast.parse(Path(example.__file__).read_bytes())
    imports = [x for x in tree.body if isinstance(x, ast.ImportFrom) and "rl_mind" in x.module]
    assert sum(len(x.names) for x in imports) <= 15
    with pytest.raises(SystemExit):
        command(f"train {name} --help")
    assert not [x for x in capsys.readouterr().out if x.isalpha() and not x.isascii()]


@pytest.mark.parametrize(
    "name", ["plain_dqn", "dqn", "a2c", "ppo", "ddpg", "td3", "sac", "tqc", "drqn", "imitation"]
)
def test_no_number_of_an_example_may_be_negative(name):
    config_type = import_module(f"rl_mind.examples.{name}").Config
    for each in fields(config_type):
        if type(each.default) in (int, float):
            with pytest.raises(UsageError, match=each.name.replace("_", "-")):
                config_type(**{each.name: -1})


def test_a_usual_name_may_declare_a_range_or_a_type_of_its_own():
    @dataclass(frozen=True, kw_only=True)
    class Config(AgentConfig):
        gamma: Annotated[float, Between(0, 2)] = 1.5
        warmup: float = 0.1
        tau: float = 0.5

    assert Config(env="CartPole-v1", steps=1).gamma == 1.5
    with pytest.raises(UsageError, match="--tau must be from 0 to 1"):
        Config(env="CartPole-v1", steps=1, tau=2)


def test_every_tuned_default_is_a_field_of_its_example():
    tables = tomllib.loads((resources.files("rl_mind.examples") / "tuned.toml").read_text("utf-8"))
    del tables["gives_way_to"]
    for name, rows in tables.items():
        names = {each.name for each in fields(import_module(f"rl_mind.examples.{name}").Config)}
        assert {key for row in rows.values() for key in row} <= names


def test_tuned_defaults_are_announced_and_give_way_to_flags(capsys):
    config = parse_flags(
        td3.Config, args=["--env", "CartPoleContinuous-v1", "--no-normalize", "--tau", "0.04"]
    )
    assert (config.steps, config.normalize, config.tau) == (30_000, False, td3.Config.tau)
    said = capsys.readouterr().err
    assert "steps=30000" in said and "tau" not in said and "normalize" not in said
    assert parse_flags(ppo.Config, args=[]) == ppo.Config()
    assert parse_flags(dqn.Config, args=["--env", "Acrobot-v1"]) == dqn.Config(env="Acrobot-v1")
    assert not capsys.readouterr().err


@pytest.mark.parametrize("flags", ["tqc --kept 5", "td3 --env CartPoleContinuous-v1"])
def test_a_copy_is_one_file_with_the_examples_numbers(flags):
    name, _, flags = f"{flags} {SAC}".partition(" ")
    command(f"copy {name}")
    assert "rl_mind.examples" not in Path(f"{name}.py").read_text("utf-8")
    python(f"{name}.py {flags} --out copy")
    command(f"train {name} {flags} --out shipped")
    ours, theirs = (checkpoint.read(f"{x}/checkpoint", "critic") for x in ("copy", "shipped"))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert play("copy") == play("shipped")


def test_what_a_student_adds_to_a_copy_resumes_exactly():
    command("copy ddpg")
    edit(
        "ddpg.py",
        "    @setup.capture",
        "    schedule = torch.optim.lr_scheduler.StepLR(critic_optimizer, 7)\n"
        "    scale = 1.0\n\n    @setup.capture",
        "        critic_optimizer.step()\n",
        "        critic_optimizer.step()\n        schedule.step()\n",
        "        target = td_target(",
        "        nonlocal scale\n        scale *= 0.9\n        target = scale * td_target(",
    )
    python(f"ddpg.py {SAC} --out whole")
    python(f"ddpg.py {SAC} --steps 64 --out parts")
    python("ddpg.py --resume --out parts --steps 128 --quiet")
    ours, theirs = (checkpoint.read(f"{x}/checkpoint", "critic") for x in ("parts", "whole"))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_steps_are_those_of_each_seed(capsys):
    command(f"train td3 {SAC} --seeds 3 --out run")
    assert last_line(capsys)["steps"] == 128
    assert checkpoint.read("run/checkpoint", "counts") == {"updates": (128 - 32) // 2}


class Level(enum.IntEnum):
    EASY, HARD = 1, 2


@dataclass(frozen=True)
class Net:
    width: int = 4
    activation: type = torch.nn.ReLU


@dataclass(frozen=True, kw_only=True)
class Rich(AgentConfig):
    level: Level = Level.EASY
    net: Net = field(default_factory=Net)
    limit: float = 1.0
    tags: frozenset[str] = frozenset()
    schedule: dict[int, float] = field(default_factory=dict)


def test_settings_are_strict_json_and_those_of_older_folders_mean_the_same():
    config = Rich(env="x", steps=1, level=Level.HARD, net=Net(8), limit=math.inf, tags={"a", "b"})
    config = replace(config, schedule={0: 1.0, 100: math.inf})
    stored = json.loads(json.dumps(config.settings(), allow_nan=False))
    assert config_from(Rich, stored) == config
    older = {"level": 2, "net": {"width": 8, "activation": str(torch.nn.ReLU)}, "limit": math.inf}
    assert config_from(Rich, stored | older) == config
    assert all(is_stored_as(value, getattr(config, name)) for name, value in older.items())
    assert not is_stored_as(1, Level.HARD)


def test_an_edited_default_beats_a_tuned_one():
    @dataclass(frozen=True, kw_only=True)
    class Config(ppo.Config):
        gamma: float = 0.5
        reward_scale: float = 7.0

    config = parse_flags(Config, args=["--env", "Pendulum-v1"])
    assert (config.gamma, config.reward_scale, config.epochs) == (0.5, 7.0, 10)
    assert not parse_flags(Config, args=["--env", "MountainCar-v0"]).normalize_rewards


def test_an_inherited_field_without_a_type_is_refused():
    with pytest.raises(UsageError, match=r"Config\.num_envs has no type"):

        class Config(td3.Config):
            num_envs = 16


def test_the_same_command_resumes_a_run_whose_steps_were_tuned():
    flags = ["--scenario", "s3", "--quiet"]
    config = parse_flags(drqn.Config, args=flags)
    (folder := Path("outputs/drqn-1")).mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"example": "drqn", **config.settings()}))
    (folder / "checkpoint").touch()
    resumed = parse_flags(drqn.Config, args=[*flags, "--resume"])
    assert resumed.steps == config.steps != drqn.Config.steps


def test_a_renamed_network_does_not_start_afresh_unseen():
    command("copy ddpg")
    held = "    agent = argparse.Namespace(extra=nn.Linear(1, 1))\n    @setup.capture"
    step = "        agent.extra.bias.data += 1\n        target = td_target("
    edit("ddpg.py", "import copy", "import argparse, copy", "    @setup.capture", held)
    edit("ddpg.py", "        target = td_target(", step)
    python(f"ddpg.py {SAC} --out run")
    edit("ddpg.py", "extra", "other")
    with pytest.raises(SystemExit, match=r"trained agent.*\.extra, which the code no longer has"):
        python("ddpg.py --resume --out run --steps 256")

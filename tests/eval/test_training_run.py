"""`TrainingRun` around a user's own loop, and the settings that it takes."""

import enum
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
import torch

from rl_mind import checkpoint
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import (
    Between,
    Count,
    Limit,
    RunConfig,
    Share,
    TrainingRun,
    UsageError,
    load_best,
    parse_flags,
)
from tests.collect.toys import Constant, Dice


class Mode(enum.Enum):
    SLOW = 1
    FAST = 2


@dataclass(frozen=True)
class Layers:
    widths: tuple[int, ...] = (2,)


@dataclass(frozen=True, kw_only=True)
class Config(RunConfig):
    steps: int = 4
    # Named like fields that other scripts bound, but with no range of their own.
    gamma: float = 1.0
    offset: int = 0
    mix: Share = 0.5
    cap: Limit = 1.0
    depth: Annotated[int, Between(2, 8)] | None = None
    sizes: tuple[Count, ...] = (1,)
    mode: Mode = Mode.SLOW
    data: Path | None = None
    layers: Layers = field(default_factory=Layers)


class Table(Actor):
    """Keeps its choice in a plain attribute, which `state_dict` leaves out."""

    choice = 0

    def forward(self, obs):
        return Action(torch.full((len(obs),), self.choice))


def train(config, stop_at=None, crash_at=None, actor=None):
    """Plays the better action at step 2 only."""
    actor, counts = actor or Table(), {"steps": 0}
    evaluator = Evaluator(VecEnv(Dice, 8, 0), every=2, fixed_starts=True)
    with TrainingRun("mine", config, evaluator, actor, counts=counts) as run:
        while run.running(counts["steps"]):
            counts["steps"] += 1
            if counts["steps"] == stop_at:
                run.stop()
            if counts["steps"] == crash_at:
                raise MemoryError
            actor.choice = int(counts["steps"] == 2)
    return run.finish(VecEnv(Dice, 2, 0), extra=7)


def test_ranges_come_from_types_and_never_from_names():
    assert Config(gamma=-3, offset=-1, cap=math.inf, depth=8).gamma == -3
    for wrong, message in [
        ({"mix": 1.5}, "--mix must be from 0 to 1, got 1.5"),
        ({"cap": math.nan}, "--cap must be 0 or more"),
        ({"depth": 1}, "--depth must be from 2 to 8"),
        ({"sizes": (3, 0)}, "--sizes must be 1 or more, got 0"),
        ({"steps": 2.5}, "--steps must be a whole number"),
        ({"mix": np.float32(7)}, "--mix must be from 0 to 1"),
        ({"steps": 0}, "--steps must be 1 or more"),
    ]:
        with pytest.raises(UsageError, match=message):
            Config(**wrong)


def test_a_folder_gives_its_settings_back_with_their_types(tmp_path):
    own = {
        "sizes": (np.int64(3), 4),
        "mode": Mode.FAST,
        "data": Path("x"),
        "layers": Layers((5, 6)),
    }
    train(Config(out=tmp_path, cap=math.inf, **own))
    resumed = parse_flags(Config, args=["--resume", "--out", str(tmp_path)])
    assert resumed == Config(out=tmp_path, resume=True, cap=math.inf, **own)


def test_a_loop_that_stops_early_is_evaluated_saved_and_resumed(tmp_path):
    result = train(Config(out=tmp_path, steps=6), stop_at=3)
    assert [x.step for x in result.evaluator.history] == [2, 3]
    assert (result.summary["steps"], result.summary["extra"], result.evaluator.every) == (3, 7, 2)
    assert checkpoint.read(tmp_path / "checkpoint", "counts") == {"steps": 3}
    result = train(Config(out=tmp_path, steps=6, resume=True))
    assert [x.step for x in result.evaluator.history] == [2, 3, 5, 6]


def test_load_best_fills_in_a_copy_of_the_users_actor_and_runs_no_script(tmp_path):
    train(Config(out=tmp_path))
    with pytest.raises(UsageError, match=r"lacks make_actor.*like=actor"):
        load_best(tmp_path)
    (tmp_path / "script.py").write_text("raise SystemExit")
    mine = Table()
    best = load_best(tmp_path, like=mine)
    assert (best.choice, best.training, mine.choice) == (1, False, 0)
    with pytest.raises(UsageError, match="a Table, differs from this Constant"):
        load_best(tmp_path, like=Constant(1))


def test_a_run_whose_classes_come_from_two_files_keeps_both(tmp_path):
    train(Config(out=tmp_path), actor=Constant(1))
    assert (tmp_path / "script.py").read_bytes() == Path(__file__).read_bytes()
    assert "class Constant" in (tmp_path / "code/tests/collect/toys.py").read_text("utf-8")


def test_resuming_with_edited_code_says_so_and_keeps_the_earlier_script(tmp_path, capsys):
    train(Config(out=tmp_path))
    (tmp_path / "script.py").write_text("# Earlier.")
    before = {file: file.read_bytes() for file in tmp_path.glob("*.*") if "events" not in file.name}
    train(Config(out=tmp_path, resume=True))  # Neither of these gets as far as to save new steps.
    with pytest.raises(MemoryError):
        train(Config(out=tmp_path, resume=True, steps=80), crash_at=5)
    assert {file: file.read_bytes() for file in before} == before
    train(Config(out=tmp_path, resume=True, steps=8))
    assert "The code has changed" in capsys.readouterr().err
    assert (tmp_path / "script-until-4.py").read_text() == "# Earlier."
    assert (tmp_path / "script.py").read_bytes() == Path(__file__).read_bytes()
    assert json.loads((tmp_path / "config.json").read_text())["steps"] == 8


def test_a_mistyped_length_can_be_taken_back_but_not_below_the_steps_taken(tmp_path):
    train(Config(out=tmp_path, steps=10**9), stop_at=3)
    with pytest.raises(UsageError, match="not to fewer than it has taken"):
        train(Config(out=tmp_path, resume=True, steps=2))
    assert train(Config(out=tmp_path, resume=True, steps=5)).summary["steps"] == 5


def test_the_folder_supplies_even_a_required_flag(tmp_path):
    train(RunConfig(out=tmp_path, steps=3))
    assert parse_flags(RunConfig, args=["--resume", "--out", str(tmp_path)]).steps == 3


def test_leaving_the_loop_with_break_saves_and_warns(tmp_path):
    run = TrainingRun("mine", Config(out=tmp_path), Evaluator(VecEnv(Dice, 1), 9), Table())
    with pytest.warns(UserWarning, match=r"run\.stop"), run:
        assert run.running(1)
    assert load_best(tmp_path, like=Table()).choice == 0


def test_misuse_is_named(tmp_path):
    arguments = "mine", Config(out=tmp_path), Evaluator(VecEnv(Dice, 1), 1), Table()
    with pytest.raises(ValueError, match="itself saves 'progress'"):
        TrainingRun(*arguments, progress={})
    run = TrainingRun(*arguments)
    with pytest.raises(RuntimeError, match="inside the block"):
        run.running(0)
    with pytest.raises(RuntimeError, match="after the block"):
        run.finish(VecEnv(Dice, 1))


@pytest.mark.parametrize("out", [None, Path("run")])
def test_a_run_killed_before_its_first_checkpoint_starts_again(out, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MemoryError):
        train(Config(out=out), crash_at=3)
    (folder,) = (file.parent for file in Path().rglob("config.json"))
    result = train(Config(out=out, resume=True))
    assert (result.folder, [x.step for x in result.evaluator.history]) == (folder, [2, 4])
    assert "starts again" in capsys.readouterr().err

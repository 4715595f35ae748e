"""`--seeds`, `--precision` and `--device` in the examples."""

import dataclasses
import importlib
import json

import pytest
import torch

from rl_mind import checkpoint
from rl_mind.__main__ import main
from rl_mind.experiment import RunResult, TrainingRun, UsageError, load_best, parse_flags, play
from rl_mind.stacking import check_independence
from tests.examples.test_runs import COMMANDS, build, logged, run

ONE_SEED = "reinforce", "imitation", "her", "grpo", "q_learning"
STACKED = [x for x in COMMANDS if not x.startswith(ONE_SEED)]
NEURAL = [*COMMANDS[:-1], "recurrent_ppo --steps 384", "drqn --steps 1024 --warmup 600"]


def each(commands):
    return pytest.mark.parametrize("command", commands, ids=[x.split()[0] for x in commands])


@pytest.fixture
def untested(monkeypatch):
    """Without the final test and its picture, which take longer than the training."""
    monkeypatch.setattr(
        TrainingRun,
        "finish",
        lambda run, *_, **__: RunResult({}, run._evaluator, run.folder, run._actor),
    )


@each(STACKED)
def test_seeds_do_not_leak(command, tmp_path, untested):
    example, config = build(command, tmp_path)
    check_independence(
        lambda seeds: example.train(
            dataclasses.replace(config, seeds=seeds, out=tmp_path / str(seeds))
        )
    )


def curves(result):
    members = result.evaluator.members
    return [[(x.step, x.rewards.tolist(), x.metrics) for x in one.history] for one in members]


@each([STACKED[1], STACKED[4], STACKED[5], STACKED[7]])
def test_a_stack_resumes_exactly_and_each_member_plays(command, tmp_path, monkeypatch):
    example, config = build(f"{command} --seed 5 --seeds 3", tmp_path / "unbroken")
    result, weights = run(example, config, monkeypatch)
    summary = result.summary
    assert summary["seeds"] == [5, 6, 7] and len(set(summary["mean_returns"])) == 3
    assert summary["mean_return"] == pytest.approx(sum(summary["mean_returns"]) / 3)
    assert 384 <= summary["steps"] < 600
    assert play(config.out, seed=6)["mean_return"] == pytest.approx(summary["mean_returns"][1])
    for member in result.evaluator.members:
        best = load_best(config.out, seed=None if member.seed == 5 else member.seed)
        torch.testing.assert_close(best.state_dict(), member.best_actor.state_dict())
        points = [(x.step, pytest.approx(x.mean)) for x in member.history]
        assert logged(config.out)[f"eval/reward/seed-{member.seed}"] == points
    with pytest.raises(UsageError, match="no best actor of seed 0"):
        load_best(config.out, seed=0)

    config = dataclasses.replace(config, out=tmp_path / "broken")
    with pytest.raises(KeyboardInterrupt):
        run(example, config, monkeypatch, interrupt_at=190)
    resumed, resumed_weights = run(example, dataclasses.replace(config, resume=True), monkeypatch)
    torch.testing.assert_close(resumed_weights, weights, rtol=0, atol=0)
    assert curves(resumed) == curves(result)
    assert resumed.summary | {"seconds": 0} == summary | {"seconds": 0}


def test_the_command_line_takes_a_count_or_a_list(tmp_path, capsys):
    flags = ["train", *STACKED[2].split(), "--quiet", "--out", str(tmp_path)]
    main([*flags, "--seeds", "9", "2", "4", "7", "1"])
    summary = json.loads(capsys.readouterr().out)
    assert summary["seeds"] == [9, 2, 4, 7, 1]
    main(["train", "a2c", "--resume", "--out", str(tmp_path)])
    assert json.loads(capsys.readouterr().out)["mean_returns"] == summary["mean_returns"]
    main(["play", str(tmp_path), "--seed", "7"])
    assert json.loads(capsys.readouterr().out)["mean_return"] == summary["mean_returns"][3]


@pytest.mark.parametrize(
    "flags", ["--seeds 0", "--seeds 1 1", "--seeds 1234567", "--device abacus", "--device cuda:99"]
)
def test_slips_are_refused_before_a_folder_is_made(flags, tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["train", "ppo", "--out", str(tmp_path / "run"), *flags.split()])
    assert flags.split()[0] in f"{stop.value} {capsys.readouterr().err}"
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", sorted({command.split()[0] for command in NEURAL}))
def test_every_neural_example_has_both_flags(name):
    config = importlib.import_module(f"rl_mind.examples.{name}").Config()
    assert (config.device, config.precision) == ("cpu", "highest")


def test_the_precision_holds_only_while_training(tmp_path, monkeypatch, untested):
    seen = set()
    monkeypatch.setattr(
        TrainingRun, "log", lambda *_, **__: seen.add(torch.get_float32_matmul_precision())
    )
    example, config = build(f"{STACKED[2]} --precision medium", tmp_path)
    example.train(config)
    assert seen == {"medium"} and torch.get_float32_matmul_precision() == "highest"


TUNED = [
    *(f"ppo --env {x}" for x in ("Acrobot-v1", "Pendulum-v1", "LunarLander-v3", "Hopper-v5")),
    "ppo --env MinAtar/Breakout-v1",
    "ppo --env MountainCarContinuous-v0",
    "td3 --env CartPoleContinuous-v1 --warmup 64",
    "dqn --env ALE/Pong-v5 --warmup 32 --capacity 500 --updates 2 --hidden 8",
]


@pytest.mark.parametrize("command", TUNED, ids=[" ".join(x.split()[:3]) for x in TUNED])
def test_each_tuned_setting_trains_as_a_stack(command, tmp_path, untested, monkeypatch):
    name, *flags = f"{command} --steps 128 --num-envs 2 --seeds 2 --eval-episodes 1 --quiet".split()
    flags += ["--rollout-steps", "32"] if name != "td3" else []
    example = importlib.import_module(f"rl_mind.examples.{name}")
    config = parse_flags(example.Config, args=[*flags, "--out", str(tmp_path)])
    monkeypatch.setattr(TrainingRun, "_evaluate", lambda *_, **__: None)  # Pong's take minutes.
    example.train(config)
    assert checkpoint.read(tmp_path / "checkpoint", "progress")["steps"] >= 128
    optimizer = "policy_optimizer" if name == "td3" else "optimizer"
    assert checkpoint.read(tmp_path / "checkpoint", optimizer)["state"][0]["step"] > 0

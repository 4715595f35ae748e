"""Every neural example trains, resumes and plays on two stand-in devices, and on CUDA."""

import contextlib
import dataclasses

import pytest
import torch

from rl_mind.examples import sac
from rl_mind.experiment import load_best, make_env, play
from tests.examples import test_spaces
from tests.examples.test_runs import OFF_POLICY, ON_POLICY, build, run
from tests.examples.test_stacks import NEURAL, STACKED
from tests.standin import StandIn

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["xpu", "mps", pytest.param("cuda", marks=needs_cuda)]
COMMANDS = [
    *(
        x.replace("--steps 1024 --warmup 600", "--steps 768 --warmup 100 --buffer-size 600")
        for x in NEURAL
    ),
    *(f"{x} --seeds 2" for x in (STACKED[0], STACKED[5], STACKED[6], STACKED[8])),
    f"ppo {ON_POLICY} --env {test_spaces.env_id('vector', 'matrix')} --normalize-rewards --seeds 2",
    f"ppo {ON_POLICY} --env {test_spaces.env_id('dict', 'multi-discrete')} --normalize-rewards",
    f"dqn {OFF_POLICY} --env {test_spaces.env_id('frames', 'discrete')} --rollout-steps 4 "
    "--updates 1 --stacked-frames",
]


def on(device):
    return contextlib.nullcontext() if device == "cuda" else StandIn(device)


@pytest.mark.filterwarnings("ignore::rl_mind.stats.FewSeedsWarning")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("command", COMMANDS, ids=[x.split()[0] for x in COMMANDS])
def test_training_resuming_and_playing(command, device, tmp_path, monkeypatch):
    example, config = build(f"{command} --device {device}", tmp_path)
    with on(device):
        with pytest.raises(KeyboardInterrupt):
            run(example, config, monkeypatch, interrupt_at=190)
        result = example.train(dataclasses.replace(config, resume=True))
        assert next(result.evaluator.best_actor.parameters()).device.type == device
        assert next(load_best(tmp_path).parameters()).is_cpu
    assert result.summary["steps"] >= config.steps and "untrained" not in result.summary
    expected = result.summary.get("mean_returns", [result.summary["mean_return"]])[0]
    assert play(tmp_path)["mean_return"] == pytest.approx(expected, rel=0.02, abs=0.02)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("command", [STACKED[5], STACKED[7]], ids=["dqn", "td3"])
def test_resuming_is_exact_and_may_change_the_device(command, device, tmp_path, monkeypatch):
    example, config = build(f"{command} --device {device}", tmp_path / "unbroken")
    with on(device):
        _, weights = run(example, config, monkeypatch)
        for first in (device, "cpu"):
            broken = dataclasses.replace(config, out=tmp_path / first)
            with pytest.raises(KeyboardInterrupt):
                run(example, dataclasses.replace(broken, device=first), monkeypatch, 190)
            _, resumed = run(example, dataclasses.replace(broken, resume=True), monkeypatch)
            if first == device:
                torch.testing.assert_close(resumed, weights, rtol=0, atol=0)
        assert {x.device.type for x in resumed["actor"].values() if x.ndim == 2} == {device}


@pytest.mark.parametrize("device", DEVICES)
def test_datasets_go_to_and_from_a_device(device, tmp_path, monkeypatch):
    from rl_mind.datasets import record_episodes, to_minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    pytest.importorskip("minari")
    _, config = build(
        f"sac {OFF_POLICY} --device {device} --demonstrations own-v0", tmp_path / "run"
    )
    with on(device):
        env = make_env(config, 1, "train")
        to_minari("own-v0", record_episodes(env, sac.make_actor(config, env).to(device), 1), env)
        assert "untrained" not in sac.train(config).summary


def test_the_stand_in_is_strict():
    with StandIn("mps"):
        there, here = torch.ones(2, device="mps"), torch.ones(2)
        assert there[:1].device.type == "mps" and (there.cpu() + here).is_cpu
        for mistake in (
            lambda: there + here,
            lambda: here[there.long()],
            there.numpy,
            there.double,
        ):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()

"""Every example, briefly: what it leaves behind, and that a resumed run equals an unbroken one."""

import contextlib
import dataclasses
import importlib
import json
import math
import signal

import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils._pytree import tree_leaves

from rl_mind import checkpoint
from rl_mind.__main__ import _NAMES as NAMES
from rl_mind.collectors import RolloutCollector
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.examples import ppo
from rl_mind.experiment import TrainingRun, derive_seed, load_best, make_env, parse_flags, play

ON_POLICY = "--steps 384 --num-envs 4 --rollout-steps 16 --hidden 8"
OFF_POLICY = "--steps 384 --num-envs 12 --warmup 48 --batch-size 8 --capacity 100 --hidden 8"
COMMANDS = [
    f"ppo {ON_POLICY} --epochs 2 --batch-size 48",
    f"ppo {ON_POLICY} --epochs 2 --env CartPoleContinuous-v1 --no-normalize",
    f"a2c {ON_POLICY}",
    "reinforce --steps 384 --num-envs 3 --hidden 8",
    f"dqn {OFF_POLICY} --rollout-steps 2 --updates 2 --n-step 1",
    f"dqn {OFF_POLICY} --rollout-steps 2 --updates 2 --n-step 4 --prioritized",
    f"ddpg {OFF_POLICY} --gamma 0.9 --measure-bias",
    f"td3 {OFF_POLICY} --env CartPoleContinuous-v1 --policy-delay 5 --normalize",
    f"sac {OFF_POLICY}",
    f"tqc {OFF_POLICY} --env CartPoleContinuous-v1",
    f"plain_dqn {OFF_POLICY} --target-every 3",
    "imitation --steps 384 --num-envs 2 --rollout-steps 2 --updates 32 --batch-size 8 --hidden 8",
    "her --steps 384 --num-envs 8 --updates 2 --batch-size 8 --capacity 500 --hidden 8",
    "grpo --steps 384 --num-envs 12 --prompts 8 --group 4 --updates 2 --batch-size 8 --hidden 8",
    "q_learning --steps 384 --size 4",
]
WITHOUT_NETWORKS = [
    "bandit --steps 384 --num-envs 4 --method gradient",
    "sarsa --steps 384 --num-envs 4 --lam 0.8",
    "dyna_q --steps 384 --num-envs 4 --env CliffWalking-v1",
    "tile_coding --steps 384 --num-envs 4",
]


def build(command, folder):
    name, *flags = f"{command} --eval-every 150 --eval-episodes 2 --quiet".split()
    example = importlib.import_module(f"rl_mind.examples.{name}")
    return example, parse_flags(example.Config, args=[*flags, "--out", str(folder)])


def run(example, config, monkeypatch, interrupt_at=None):
    """Train, and return the result with all the weights that training ended on."""
    running = TrainingRun.running

    def watching(run, steps=None):
        if interrupt_at is not None and (run.steps if steps is None else steps) >= interrupt_at:
            signal.raise_signal(signal.SIGINT)
        return running(run, steps)

    with monkeypatch.context() as patch:
        patch.setattr(TrainingRun, "running", watching)
        result = example.train(config)
    weights = {"actor": result.actor.state_dict()}
    for name in ("critic", "target_critic", "target_policy", "target_network", "target"):
        with contextlib.suppress(checkpoint.CheckpointError):  # The example has no such network.
            weights[name] = checkpoint.read(result.folder / "checkpoint", name)
    return result, weights


def curve(result):
    return [(x.step, x.rewards.tolist(), x.is_best, x.metrics) for x in result.evaluator.history]


def logged(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {
        # Two log files made in one second may be read in either order.
        tag: sorted((event.step, event.value) for event in events.Scalars(tag))
        for tag in events.Tags()["scalars"]
    }


def test_every_example_is_covered():
    elsewhere = {"compare", "drqn", "recurrent_ppo", "monte_carlo", "value_iteration"}
    assert {command.split()[0] for command in COMMANDS + WITHOUT_NETWORKS} == set(NAMES) - elsewhere


@pytest.mark.parametrize("command", COMMANDS + WITHOUT_NETWORKS, ids=lambda x: x.split()[0])
def test_outputs_and_exact_resume(command, tmp_path, monkeypatch):
    example, config = build(command, tmp_path / "unbroken")
    result, weights = run(example, config, monkeypatch)

    summary, history = result.summary, result.evaluator.history
    assert json.loads((config.out / "result.json").read_text()) == summary
    assert 384 <= summary["steps"] == history[-1].step < 600
    assert summary["seconds"] > 0
    with Image.open(config.out / "curve.png") as picture:
        assert len(picture.getcolors(2**16)) > 50
    log = logged(config.out)
    assert log["eval/reward"] == [(x.step, pytest.approx(x.mean)) for x in history]
    assert any(tag.startswith("train/") for tag in log)
    best = torch.load(config.out / "best.pt")
    torch.testing.assert_close(best, result.evaluator.best_actor.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(load_best(config.out).state_dict(), best, rtol=0, atol=0)
    assert play(config.out)["mean_return"] == summary["mean_return"]

    config = dataclasses.replace(config, out=tmp_path / "broken")
    with pytest.raises(KeyboardInterrupt):
        run(example, config, monkeypatch, interrupt_at=190)
    assert not (config.out / "result.json").exists()
    resumed, resumed_weights = run(example, dataclasses.replace(config, resume=True), monkeypatch)

    torch.testing.assert_close(resumed_weights, weights, rtol=0, atol=0)
    torch.testing.assert_close(torch.load(config.out / "best.pt"), best, rtol=0, atol=0)
    assert curve(resumed) == curve(result)
    assert logged(config.out)["eval/reward"] == log["eval/reward"]
    assert resumed.summary | {"seconds": 0} == summary | {"seconds": 0}


def test_mean_return_is_the_best_actor_on_100_fresh_episodes(tmp_path):
    example, config = build(COMMANDS[0], tmp_path)
    result = example.train(config)
    actor = example.make_actor(config, VecEnv(config.env, 1))
    actor.load_state_dict(torch.load(tmp_path / "best.pt"))
    returns = Evaluator(VecEnv(config.env, 100, derive_seed(0, "test")), every=0).run(actor)
    assert result.summary["mean_return"] == pytest.approx(returns.mean().item())
    assert result.evaluator.best_reward == max(x.mean for x in result.evaluator.history)


def test_ppo_clips_only_the_steps_that_have_moved_far_enough_their_own_way():
    policy = ppo.make_actor(ppo.Config(hidden=(8,)), VecEnv("CartPole-v1", 1))
    features, raw = torch.zeros(6, 4), torch.zeros(6, dtype=torch.long)  # Each has probability 1/2.
    ratio, advantage = torch.tensor([0.5, 1.1, 2.0] * 2), torch.tensor([1.0] * 3 + [-1.0] * 3)
    batch = ppo.Samples(raw, (0.5 / ratio).log(), features, advantage, advantage)
    losses = [ppo.policy_loss(policy, batch[i : i + 1], 0.2, 0.1).item() for i in range(6)]
    bonus = 0.1 * math.log(2)
    assert losses == pytest.approx([x - bonus for x in (-0.5, -1.1, -1.2, 0.8, 1.1, 2.0)])


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"compare"}))
def test_an_actor_is_an_ordinary_module(name):
    example = importlib.import_module(f"rl_mind.examples.{name}")
    config = example.Config(env="Pendulum-v1") if name == "ppo" else example.Config()
    env = getattr(example, "make_env", make_env)(config, 16, "test")
    actor, other = (example.make_actor(config, env) for _ in range(2))
    for weight in other.parameters():
        torch.nn.init.normal_(weight)

    def act(actor, obs):
        memory = [actor.initial_state(16)] if hasattr(actor, "initial_state") else []
        return actor.act(obs, *memory)

    obs = env.reset()
    actor.load_state_dict(other.state_dict(), assign=True)
    torch.testing.assert_close(tree_leaves(act(actor, obs))[0], tree_leaves(act(other, obs))[0])
    if env.is_continuous:
        assert act(actor.to("meta"), obs.to("meta")).is_meta


def test_a_crash_loses_only_the_steps_since_the_last_periodic_save(tmp_path, monkeypatch):
    example, config = build(COMMANDS[0], tmp_path / "unbroken")
    _, weights = run(example, config, monkeypatch)
    config = dataclasses.replace(config, out=tmp_path / "broken")
    collect, calls = RolloutCollector.collect, []

    def crashing(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise MemoryError
        return collect(*arguments)

    monkeypatch.setattr(RolloutCollector, "collect", crashing)
    monkeypatch.setattr("rl_mind.runs._run.SECONDS_BETWEEN_CHECKPOINTS", -1)
    monkeypatch.setattr("rl_mind.runs._run.SHARE_OF_TIME_FOR_CHECKPOINTS", math.inf)
    with pytest.raises(MemoryError):
        example.train(config)
    _, resumed = run(example, dataclasses.replace(config, resume=True), monkeypatch)
    assert len(calls) == 6 + 1
    torch.testing.assert_close(resumed, weights, rtol=0, atol=0)

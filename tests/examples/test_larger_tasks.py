"""The examples on images, dicts, masks and demonstrations, and what a run logs of its episodes."""

import dataclasses
import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rl_mind import checkpoint
from rl_mind.__main__ import main
from rl_mind.collectors import RolloutCollector
from rl_mind.data import load_dataset, save_dataset
from rl_mind.datasets import from_minari
from rl_mind.evaluation import Evaluator
from rl_mind.examples import dqn, imitation, ppo, sac
from rl_mind.experiment import load_best, make_env, parse_flags, play, standard_env
from rl_mind.stacking import check_independence
from tests.collect.test_info import TAXI
from tests.examples.test_runs import OFF_POLICY, ON_POLICY, build, curve, logged, run
from tests.examples.test_stacks import untested  # noqa: F401


class Light(gym.Env):
    """Pays for naming the lamp that is lit, or with a dict the other one if `flip` is set."""

    action_space = spaces.Discrete(2)

    def __init__(self, kind):
        self.kind, image = kind, spaces.Box(0, 255, (4, 4), np.uint8)
        as_dict = spaces.Dict(image=image, flip=spaces.Discrete(2))
        self.observation_space = as_dict if kind == "dict" else image

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        reward = float(action == self.answer)
        return self.show(), reward, False, False, {}

    def show(self):
        lamp, flip = self.np_random.integers(2, size=2)
        image = np.zeros((4, 4), np.uint8)
        image[:, 3 * lamp] = 255
        self.answer = lamp ^ flip if self.kind == "dict" else lamp
        return {"image": image, "flip": flip} if self.kind == "dict" else image


def stacked():
    return gym.wrappers.FrameStackObservation(Light("image"), 3)


gym.register("LightDict-v0", Light, kwargs={"kind": "dict"}, max_episode_steps=5)
gym.register("LightStack-v0", stacked, max_episode_steps=5)
STACKED_DQN = f"dqn {OFF_POLICY} --rollout-steps 2 --updates 2 --env LightStack-v0"
COMMANDS = [
    f"ppo {ON_POLICY} --epochs 2 --env LightDict-v0 --normalize-rewards",
    f"{STACKED_DQN} --stacked-frames --prioritized",
]


@pytest.mark.parametrize("env", ["LightDict-v0", "LightStack-v0"])
@pytest.mark.parametrize(
    "flags",
    [
        "ppo --steps 4096 --num-envs 8 --rollout-steps 16 --epochs 4 --normalize-rewards",
        "dqn --steps 2048 --warmup 100 --rollout-steps 4 --updates 12 --n-step 1 --reward-scale 1",
    ],
    ids=["ppo", "dqn"],
)
def test_they_learn_from_images_and_dicts(flags, env, tmp_path):
    example, config = build(f"{flags} --env {env} --gamma 0 --hidden 32", tmp_path)
    assert example.train(config).summary["mean_return"] == 5


@pytest.mark.parametrize(
    "command",
    [*COMMANDS, f"{COMMANDS[1]} --seeds 2", f"q_learning --steps 384 --env {TAXI} --mask"],
)
def test_they_play_and_resume_exactly(command, tmp_path, monkeypatch):
    example, config = build(command, tmp_path / "unbroken")
    result, weights = run(example, config, monkeypatch)
    scores = result.summary.get("mean_returns", [result.summary["mean_return"]])
    assert play(config.out)["mean_return"] == pytest.approx(scores[0])
    assert result.summary.get("illegal_actions", 0) == 0
    config = dataclasses.replace(config, out=tmp_path / "broken")
    with pytest.raises(KeyboardInterrupt):
        run(example, config, monkeypatch, interrupt_at=190)
    resumed, resumed_weights = run(example, dataclasses.replace(config, resume=True), monkeypatch)
    torch.testing.assert_close(resumed_weights, weights, rtol=0, atol=0)
    assert curve(resumed) == curve(result)


@pytest.mark.usefixtures("untested")
@pytest.mark.parametrize("command", COMMANDS)
def test_seeds_do_not_leak(command, tmp_path):
    example, config = build(command, tmp_path)
    check_independence(
        lambda x: example.train(dataclasses.replace(config, seeds=x, out=tmp_path / str(x)))
    )


@pytest.mark.usefixtures("untested")
@pytest.mark.parametrize("seeds", [1, 3])
def test_keeping_each_frame_once_changes_no_weight(seeds, tmp_path, monkeypatch):
    weights = [
        run(*build(f"{STACKED_DQN} --seeds {seeds} {flag}", tmp_path / flag), monkeypatch)[1]
        for flag in ("--stacked-frames", "--no-stacked-frames")
    ]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.usefixtures("untested")
def test_the_log_has_the_returns_that_the_collector_saw(tmp_path, monkeypatch):
    collect, expected = RolloutCollector.collect, {0: [], 1: []}

    def popping(collector, steps):
        rollout, episodes = collect(collector, steps), collector.pop_finished()
        for seed, points in expected.items():
            if len(own := episodes.returns[episodes.copies % 2 == seed]):
                points.append((collector.steps // 2, pytest.approx(own.mean().item())))
        return rollout

    monkeypatch.setattr(RolloutCollector, "collect", popping)
    example, config = build(f"a2c {ON_POLICY} --seeds 2", tmp_path)
    example.train(config)
    log = logged(tmp_path)
    assert [log[f"train/return/seed-{seed}"] for seed in expected] == [*expected.values()]
    assert dict(log["train/return"]) == pytest.approx(dict(log["train/length"]))  # 1 a step.
    drawn = checkpoint.read(tmp_path / "checkpoint", "progress")["training_returns"]
    assert [(step, pytest.approx(mean)) for step, mean in drawn] == log["train/return"] != []


@pytest.mark.parametrize(
    ("flags", "normalizes"),
    [
        ("", False),
        ("--env Pendulum-v1", False),
        ("--env Walker2d-v5", True),
        ("--env Walker2d-v5 --reward-scale 0.01", False),
        ("--env Hopper-v5", True),
        ("--env Hopper-v5 --reward-scale 0.01", False),
        ("--env MinAtar/Asterix-v1", True),
    ],
)
def test_ppo_normalises_rewards_where_no_scale_is_known(flags, normalizes):
    assert parse_flags(ppo.Config, args=flags.split()).normalize_rewards is normalizes


@pytest.mark.usefixtures("untested")
def test_a_run_begun_before_its_task_had_defaults_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = f"{ON_POLICY} --env MountainCar-v0 --eval-episodes 1 --quiet".split()
    ppo.train(parse_flags(ppo.Config, lambda _: None, flags))
    assert not parse_flags(ppo.Config, args=[*flags, "--resume"]).normalize_rewards


def test_minatar_keeps_its_boolean_images():
    obs = standard_env("MinAtar/Breakout-v1", 2, [0, 9]).reset()
    assert (obs.shape, obs.dtype) == ((4, 10, 10, 4), torch.bool)


@pytest.mark.usefixtures("untested")
@pytest.mark.filterwarnings("ignore:.*cut")
def test_pong_starts_and_survives_ctrl_c(tmp_path, monkeypatch):
    make_vec = gym.make_vec  # Short episodes, or an evaluation would take seconds.
    monkeypatch.setattr(
        gym, "make_vec", lambda *x, **y: make_vec(*x, **y, max_num_frames_per_episode=160)
    )
    flags = "--env ALE/Pong-v5 --steps 240 --num-envs 2 --rollout-steps 20 --warmup 50 --updates 1"
    flags += f" --capacity 200 --hidden 8 --eval-episodes 1 --quiet --out {tmp_path}"
    config = parse_flags(dqn.Config, args=flags.split())
    assert make_env(config, 1, "train").reset().shape == (1, 4, 84, 84)
    with pytest.raises(KeyboardInterrupt):
        run(dqn, config, monkeypatch, interrupt_at=120)
    with pytest.warns(checkpoint.InexactResumeWarning):
        result, _ = run(dqn, dataclasses.replace(config, resume=True), monkeypatch)
    assert result.evaluator.history[-1].step == 240
    frames = checkpoint.read(tmp_path / "checkpoint", "frames")
    assert frames["count"] == 240 and frames["frames"][0].shape == (200 + 2 * (3 + 4), 84, 84)
    with pytest.raises(SystemExit, match="Leave out --video"):
        main(["play", str(tmp_path), "--episodes", "1", "--video"])


def test_dagger_finds_the_paths_that_cloning_was_not_shown(tmp_path):
    def score(cloning):
        config = imitation.Config(
            steps=600, cloning=cloning, quiet=True, out=tmp_path / str(cloning)
        )
        return imitation.train(config).summary["mean_return"]

    env = imitation.make_env(imitation.Config(), 100, "test")
    best = Evaluator(env, 0).run(imitation.ShortestPaths(env)).mean().item()
    assert score(1.0) < best - 0.2
    assert score(0.2) == pytest.approx(best, abs=0.03)


def test_a_run_teaches_through_a_dataset_or_in_person(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    teacher, config = build(f"sac {OFF_POLICY}", "teacher")
    teacher.train(config)
    main(["play", "teacher", "--episodes", "3", "--save", "shown", "--minari", "shown-v0"])
    mean = json.loads(capsys.readouterr().out)["mean_return"]
    assert mean == pytest.approx(play("teacher", episodes=3)["mean_return"])
    for episodes in (load_dataset("shown"), from_minari("shown-v0")):
        assert sum(x.cumulated_reward for x in episodes) / 3 == pytest.approx(mean)

    for number, source in enumerate(["--demonstrations shown-v0", "--expert teacher"]):
        command = f"imitation --env Pendulum-v1 --steps 300 {source}"
        result = imitation.train(build(command, f"pupil-{number}")[1])
        obs = episodes[0].obs
        wanted = load_best("teacher").act(obs)
        assert (result.actor.act(obs) - wanted).abs().mean() < 0.2 * wanted.std()

    for flags, text in [
        ("play teacher --save shown", "already exists"),
        ("play teacher --episodes 1 --save again --minari shown-v0", "already exists"),
        ("play teacher --episodes 1 --save shown/again --minari again-v0", "Cannot keep"),
        ("train imitation --env CartPole-v1", "Give --expert or --demonstrations"),
        ("train imitation --expert teacher", "Add --env Pendulum-v1"),
        ("train imitation --env CartPole-v1 --demonstrations shown", "Check --env"),
        ("train sac --demonstrations nowhere.data", "no such file"),
        ("train q_learning --mask", "Leave out --mask"),
        ("train dqn --stacked-frames", "--stacked-frames"),
    ]:
        with pytest.raises(SystemExit, match=text):
            main(flags.split())
    assert not any((tmp_path / x).exists() for x in ("outputs", "again", "minari/again-v0"))


@pytest.mark.usefixtures("untested")
@pytest.mark.parametrize("seeds", [1, 2])
def test_half_of_each_of_sacs_batches_is_demonstrations(seeds, tmp_path, monkeypatch):
    env = make_env(sac.Config(), 1, "test")
    steps = sac.TransitionCollector(env, sac.RandomActor(env.action_space)).collect(20)
    save_dataset(tmp_path / "shown", dataclasses.replace(steps, reward=torch.ones(20)))
    target, shares = sac.td_target, set()

    def counting(batch, *others):
        shares.update((batch.reward.view(-1, seeds) == 1).float().mean(0).tolist())
        return target(batch, *others)

    monkeypatch.setattr(sac, "td_target", counting)
    command = f"sac {OFF_POLICY} --seeds {seeds} --demonstrations {tmp_path / 'shown'}"
    sac.train(build(command, tmp_path / "run")[1])
    assert shares == {0.5}

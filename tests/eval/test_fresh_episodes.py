"""A run comes back exactly, or with fresh episodes and one warning."""

import json
import re
import warnings
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from gymnasium.wrappers import NormalizeObservation

from rl_mind import checkpoint
from rl_mind.__main__ import main
from rl_mind.actors import RandomActor
from rl_mind.checkpoint import InexactResumeWarning
from rl_mind.collectors import RolloutCollector, TransitionCollector
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from tests.collect.toys import Constant, Counter, Dice, OwnCounter
from tests.core.fingerprint import fingerprint

# Taken at import, and without what other packages have registered.
STOCK = sorted(x.id for x in gym.registry.values() if str(x.entry_point).startswith("gymnasium."))
PAGE = (Path(__file__).parents[2] / "docs" / "checkpoints.md").read_text("utf-8")


def resume(path, **objects):
    """Load, and return the warnings about that."""
    with warnings.catch_warnings(record=True, action="always") as caught:  # noqa: SIM117
        with checkpoint.allow_fresh_episodes():
            checkpoint.load(path, **objects)
    return [str(x.message) for x in caught if x.category is InexactResumeWarning]


def resumes_exactly(name, path, before=25, after=25, **options):
    """Whether it does. If not, it must say so, and go on."""

    def build(seed):
        env = VecEnv(name, 2, seed, True, **options)
        return RolloutCollector(env, RandomActor(env.action_space))

    torch.manual_seed(0)
    unbroken, resumed = build(0), build(9)
    unbroken.collect(before)
    checkpoint.save(path, collector=unbroken)
    expected = unbroken.collect(after)
    reported = resume(path, collector=resumed)
    rollout = resumed.collect(after)
    assert resumed.steps == unbroken.steps
    assert len(reported) == (fingerprint(rollout) != fingerprint(expected))
    return not reported


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("name", STOCK)
def test_each_stock_environment_resumes_exactly_or_as_the_manual_says(name, tmp_path):
    try:
        gym.make(name).close()
    except (ImportError, gym.error.DependencyNotInstalled) as error:
        pytest.skip(str(error)[:80])
    (row,) = re.findall(r"^\|.*Exactly if saved during.*", PAGE, re.MULTILINE)
    is_exact = resumes_exactly(name, tmp_path / "run", backend="sync", max_episode_steps=7)
    assert is_exact == (name.split("-")[0] not in re.findall(r"\w+", row))


def test_a_walker_is_exact_while_its_whole_life_is_replayed(tmp_path):
    pytest.importorskip("Box2D")
    assert resumes_exactly("BipedalWalker-v3", tmp_path / "run", 12, max_episode_steps=7)


@pytest.mark.parametrize("name", ["ALE/Breakout-v5", "MinAtar/Breakout-v1"])
def test_arcade_games_go_on_with_fresh_episodes(name, tmp_path):
    if name.startswith("ALE"):
        make = pytest.importorskip("ale_py").AtariEnv
        options = {"game": "breakout", "obs_type": "ram"}
    else:
        make, options = pytest.importorskip("minatar.gym").BaseEnv, {"game": "breakout"}
    wrappers = [lambda env: gym.wrappers.TimeLimit(env, 7)]
    assert not resumes_exactly(make, tmp_path / "run", wrappers=wrappers, **options)


def wrapped_outside():
    env = VecEnv(Dice, 3, 0)
    env.gym_env = gym.wrappers.vector.RecordEpisodeStatistics(env.gym_env)
    return env


class Drifting(gym.Wrapper):
    """Its rewards grow with every step of its life."""

    age = 0

    def step(self, action):
        self.age += 1
        obs, _, *rest = self.env.step(action)
        return obs, self.age, *rest


@pytest.mark.filterwarnings("ignore::rl_mind.checkpoint.InexactResumeWarning")
@pytest.mark.parametrize(
    "make_env",
    [
        lambda: VecEnv(Counter, 2, 0, wrappers=[Drifting]),
        lambda: VecEnv(Counter, 2, 0, wrappers=[Drifting], backend="async"),
        wrapped_outside,
        OwnCounter,
    ],
    ids=["sync", "async", "vector wrapper", "own class"],
)
def test_all_else_comes_back_with_one_warning(make_env, tmp_path):
    def build():
        env = make_env()
        actor = Constant(0) if make_env is wrapped_outside else Constant(0.5)
        collector = TransitionCollector(env, actor)
        return {"actor": actor, "collector": collector, "evaluator": Evaluator(make_env(), 1)}

    saved, run = build(), build()
    for _ in range(3):
        saved["collector"].collect(13)
        saved["evaluator"].run_if_needed(saved["collector"].steps, saved["actor"])
    with checkpoint.allow_fresh_episodes():
        checkpoint.save(tmp_path / "run", **saved)
    with pytest.raises(
        (checkpoint.CheckpointError, TypeError, NotImplementedError), match="allow_fresh_episodes"
    ):
        checkpoint.load(tmp_path / "run", **run)

    (warning,) = resume(tmp_path / "run", **run)
    assert "no longer bit-exact" in warning
    assert run["collector"].steps == saved["collector"].steps
    assert fingerprint(run["evaluator"].history) == fingerprint(saved["evaluator"].history)
    assert run["evaluator"].best_actor is not None
    batch = run["collector"].collect(1)
    assert (batch.obs[:, 0] == 0).all() and (batch.next_obs[:, 0] == 1).all()


def test_fresh_episodes_are_new_ones_and_the_same_each_time(tmp_path):
    def build():
        env = VecEnv("CartPole-v1", 2, 0, wrappers=[NormalizeObservation])
        return TransitionCollector(env, Constant(0))

    saved, starts = build(), []
    saved.collect(40)
    checkpoint.save(tmp_path / "run", collector=saved)
    for collector in (build(), build(), build()):
        if starts:
            assert resume(tmp_path / "run", collector=collector)
        collector.env.reset()
        starts.append(collector.env.gym_unwrapped[0].state.tolist())
    assert starts[0] != starts[1] == starts[2]


def test_an_example_resumes_on_an_environment_that_cannot_be_restored(tmp_path, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Drifting-v0", lambda: Drifting(Dice()))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    flags = (
        f"train ppo --env {spec.id} --num-envs 2 --eval-every 64 --quiet --out {tmp_path}".split()
    )
    main([*flags, "--steps", "128"])
    with pytest.warns(InexactResumeWarning) as caught:
        main([*flags, "--steps", "256", "--resume"])
    assert len(caught) == 1
    assert json.loads((tmp_path / "result.json").read_text())["steps"] == 256
    assert len(checkpoint.read(tmp_path / "checkpoint", "evaluator")["history"]) == 4

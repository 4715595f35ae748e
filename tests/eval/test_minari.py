"""Episodes to and from the real Minari, and demonstrations for a learner."""

import importlib

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rl_mind.actors import RandomActor
from rl_mind.collectors import EpisodeCollector, RolloutCollector
from rl_mind.data import Transitions, save_dataset
from rl_mind.datasets import from_minari, load_demonstrations, record_episodes, to_minari
from rl_mind.env import VecEnv
from rl_mind.experiment import UsageError
from tests.collect.test_info import TAXI, FirstLegal
from tests.collect.toys import Dice, Mirror, Threshold
from tests.core.test_frames import assert_same

ID = "tests/data-v0"


@pytest.fixture(autouse=True)
def minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return importlib.import_module("minari")


def joined(episodes):
    return Transitions.cat([episode.transitions() for episode in episodes])


def random_episodes(env, count=3):
    torch.manual_seed(0)
    return record_episodes(env, RandomActor(env.action_space), count)


def test_minari_reads_what_happened(minari):
    env = VecEnv("CartPole-v1", 1, 0, max_episode_steps=18)
    to_minari(ID, random_episodes(env, 8), env, author="tests")
    dataset = minari.load_dataset(ID)
    alone, endings = dataset.recover_environment(), set()
    for number, data in enumerate(dataset.iterate_episodes()):
        assert np.array_equal(alone.reset(seed=None if number else 0)[0], data.observations[0])
        for time, action in enumerate(data.actions):
            obs, reward, terminated, truncated, _ = alone.step(action)
            assert np.array_equal(obs, data.observations[time + 1])
            assert (reward, terminated) == (data.rewards[time], data.terminations[time])
            assert data.truncations[time] == (truncated and not terminated)
        endings.add((terminated, truncated))
    assert {(True, False), (False, True)} <= endings and dataset.total_episodes == 8


@pytest.mark.filterwarnings("ignore:.*None")
def test_we_read_what_gymnasium_gave_to_minari(minari):
    env, buffers, expected = gym.make("CartPole-v1", max_episode_steps=15), [], []
    env.action_space.seed(0)
    for seed in range(6):
        seen, taken, done = [env.reset(seed=seed)[0]], [], False
        while not done:
            action = env.action_space.sample()
            obs, reward, terminated, truncated, _ = env.step(action)
            expected.append((seen[-1].tolist(), action, reward, obs.tolist(), terminated))
            seen.append(obs)
            taken.append((action, reward, terminated, truncated))
            done = terminated or truncated
        names = "actions", "rewards", "terminations", "truncations"
        fields = dict(zip(names, map(list, zip(*taken, strict=True)), strict=True))
        buffers.append(minari.data_collector.EpisodeBuffer(observations=seen, **fields))
    episodes = from_minari(minari.create_dataset_from_buffers(ID, buffers, env))
    steps = joined(episodes)
    columns = steps.obs, steps.action.value, steps.reward, steps.next_obs, steps.terminated
    assert list(zip(*(x.tolist() for x in columns), strict=True)) == expected
    assert {episode.terminated for episode in episodes} == {False, True}


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, (2,), np.float64),
        spaces.Box(0, 255, (40, 40, 3), np.uint8),
        spaces.Discrete(3, start=-1),
        spaces.Tuple([spaces.Discrete(2), spaces.Discrete(4)]),
        spaces.Dict(a=spaces.MultiDiscrete([2, 3]), b=spaces.Tuple([spaces.Box(0, 1)] * 2)),
    ],
    ids=str,
)
def test_every_space_comes_back_without_loss(space):
    env = VecEnv(lambda: Mirror(space), 2, 0, keep_dtype="images")
    episodes = random_episodes(env)
    to_minari(ID, episodes, env)
    got, expected = joined(from_minari(ID, keep_dtype="images")), joined(episodes)
    assert_same(got.obs, expected.obs)
    assert_same(got.next_obs, expected.next_obs)
    mirror = VecEnv(lambda: Mirror(space), len(got), 0, keep_dtype="images")
    mirror.reset()
    assert_same(mirror.step(got.action.value).next_obs, expected.next_obs)


def test_info_goes_along():
    env = VecEnv(TAXI, 2, 0, max_episode_steps=4).observe_info("action_mask")
    episodes = record_episodes(env, FirstLegal(), 2)
    to_minari(ID, episodes, env)
    assert_same(joined(from_minari(ID, info_keys="action_mask")), joined(episodes))


def test_a_failure_leaves_no_dataset_and_spares_an_earlier_one(minari):
    env = VecEnv(Dice, 2, 0)
    episodes = record_episodes(env, Threshold(), 3)
    with pytest.raises(TypeError):
        to_minari(ID, episodes, env, no_such_metadata=1)
    with pytest.raises(ValueError, match="obs"):
        to_minari(ID, episodes, VecEnv("CartPole-v1", 1))
    assert minari.list_local_datasets() == {}
    to_minari(ID, episodes, env)
    with pytest.raises(ValueError, match="already exists"):
        to_minari(ID, episodes[:1], env)
    assert_same(joined(from_minari(ID)), joined(episodes))


@pytest.mark.parametrize("form", ["episodes", "transitions", "rollout", "minari"])
def test_demonstrations_in_every_form_fit_the_learners_buffer(form, tmp_path):
    env = VecEnv(Dice, 1, 0, True)
    episodes = EpisodeCollector(env, Threshold()).collect(4)
    steps, source = joined(episodes), tmp_path / "data"
    if form == "minari":
        to_minari(source := ID, episodes, env)
    else:
        rollout = RolloutCollector(VecEnv(Dice, 1, 0, True), Threshold()).collect(len(steps))
        save_dataset(source, {"episodes": episodes, "transitions": steps, "rollout": rollout}[form])
    expected = joined(record_episodes(VecEnv(Dice, 1, 0), Threshold(), 4))
    assert_same(load_demonstrations(source, env), expected)


@pytest.mark.parametrize(
    ("source", "env_name", "text"),
    [
        ("missing.data", Dice, "no such file"),
        ("tests/missing-v0", Dice, "minari download"),
        ("empty", Dice, "must hold episodes"),
        ("dice", "CartPole-v1", "Check --env"),
        ("dice", "MountainCarContinuous-v0", "their actions are discrete"),
    ],
)
def test_demonstrations_that_do_not_fit(source, env_name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_dataset("empty", [])
    save_dataset("dice", random_episodes(VecEnv(Dice, 1, 0)))
    with pytest.raises(UsageError, match=text):
        load_demonstrations(source, VecEnv(env_name, 1))

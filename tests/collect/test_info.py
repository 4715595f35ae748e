"""`observe_info`: each observation comes with the info that Gymnasium gave with it."""

import gymnasium as gym
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind import checkpoint
from rl_mind.actors import EpsilonGreedy, RandomActor
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import ReplayBuffer
from rl_mind.env import VecEnv
from tests.collect.test_collectors import copies, rows, seeds
from tests.collect.toys import Dice

TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))
MASKS = torch.tensor([gym.make(TAXI).unwrapped.action_mask(x).tolist() for x in range(500)])


def mask_of(obs):
    return obs.info.action_mask


class Zero(Actor):
    def forward(self, obs):
        return Action(torch.zeros(len(obs), dtype=torch.long))


class FirstLegal(Actor):
    def forward(self, obs):
        return Action(mask_of(obs).argmax(-1))


@given(copies, seeds, st.booleans())
def test_keys_that_only_resets_or_only_steps_have(count, seed, same_step):
    env = VecEnv(Dice, count, seed, same_step).observe_info({"time": -1, "began": False})
    steps = TransitionCollector(env, Zero()).collect(15)
    time = steps.obs.value[:, 0].long()
    assert steps.obs.info.time.tolist() == time.masked_fill(time == 0, -1).tolist()
    assert steps.obs.info.began.tolist() == (time == 0).tolist()
    assert steps.next_obs.info.time.tolist() == (time + 1).tolist()
    assert not steps.next_obs.info.began.any()
    assert (steps.obs.info.time.dtype, steps.obs.info.began.dtype) == (torch.long, torch.bool)


@pytest.mark.parametrize("backend", ["auto", "sync", "async"])
@pytest.mark.parametrize("same_step", [False, True])
def test_taxi_matches_a_naive_loop(backend, same_step):
    options = {"backend": backend, "max_episode_steps": 7}
    with VecEnv(TAXI, 3, 5, same_step, **options).observe_info(["action_mask", "prob"]) as env:
        actor = RandomActor(env.action_space, mask=mask_of)
        episodes = EpisodeCollector(env, actor).collect(6)
        assert env.backend == {"auto": "batched"}.get(backend, backend)
    for copy in range(3):
        alone = gym.make(TAXI, max_episode_steps=7)
        for number, episode in enumerate(episodes[copy::3]):
            given = [alone.reset(seed=None if number else 5 + copy)]
            given += [alone.step(action)[::4] for action in episode.action.value.tolist()]
            seen = episode.all_obs
            expected = [(obs, info["action_mask"].tolist(), info["prob"]) for obs, info in given]
            assert rows(seen.value, mask_of(seen), seen.info.prob) == expected


def test_masks_reach_the_actor_and_the_replayed_targets():
    env = VecEnv(TAXI, 16, 0, True, max_episode_steps=9).observe_info("action_mask")
    collector = RolloutCollector(env, EpsilonGreedy(FirstLegal(), 0.3, 6, mask=mask_of))
    steps = collector.collect(100).flatten()
    assert MASKS[steps.obs.value, steps.action.value].all()
    assert steps.truncated.any() and env.backend == "batched"
    buffer = ReplayBuffer(1000)
    buffer.add(TransitionCollector(env, collector.actor).collect(50))
    for batch in (steps, buffer.sample(500)):
        assert torch.equal(mask_of(batch.next_obs), MASKS[batch.next_obs.value].to(torch.int8))


def test_resuming_is_exact_and_needs_the_same_keys(tmp_path):
    def make(*keys):
        return TransitionCollector(VecEnv(TAXI, 2, 0).observe_info(keys), FirstLegal())

    first, second = make("action_mask"), make("action_mask")
    first.collect(5)
    checkpoint.save(tmp_path / "saved", collector=first)
    checkpoint.load(tmp_path / "saved", collector=second)
    assert torch.equal(mask_of(first.collect(9).obs), mask_of(second.collect(9).obs))
    with pytest.raises(ValueError, match="info_keys"):
        checkpoint.load(tmp_path / "saved", collector=make("action_mask", "prob"))


class Telling(gym.Wrapper):
    def __init__(self, at_reset, at_step):
        super().__init__(Dice())
        self.at_reset, self.at_step = at_reset, at_step

    def reset(self, **options):
        return self.env.reset(**options)[0], self.at_reset

    def step(self, action):
        return *self.env.step(action)[:4], self.at_step


@pytest.mark.parametrize(
    ("at_reset", "at_step", "error", "text"),
    [
        ({"y": 1}, {"x": 1}, KeyError, r"no 'x'; the keys here are \['y'\].*default"),
        ({"x": 1}, {}, KeyError, "give it a default"),
        ({"x": 0}, {"x": 0.5}, ValueError, "read as int64.*cannot hold"),
        ({"x": [0]}, {"x": [0, 1]}, ValueError, "cannot hold"),
        ({"x": "north"}, {}, TypeError, "must hold numbers"),
        ({"x": {"a": 1}}, {}, TypeError, "must hold numbers"),
    ],
)
def test_info_that_does_not_fit_is_refused(at_reset, at_step, error, text):
    env = VecEnv(lambda: Telling(at_reset, at_step), 2, 0).observe_info("x")
    with pytest.raises(error, match=text):
        TransitionCollector(env, Zero()).collect(2)

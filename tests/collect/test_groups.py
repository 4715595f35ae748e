"""Groups of episodes from one start."""

import gymnasium as gym
import pytest
import torch

from rl_mind import checkpoint
from rl_mind.actors import RandomActor
from rl_mind.collectors import EpisodeCollector, TransitionCollector
from rl_mind.env import VecEnv, stacked_env
from rl_mind.support import MixingError
from tests.collect.toys import Dice

CART = "CartPole-v1"
ENVS = {
    "batched": lambda: VecEnv(CART, 8, 0, backend="batched"),
    "same-step": lambda: VecEnv(CART, 8, 0, same_step_reset=True),
    "fewer than a group": lambda: VecEnv(CART, 3, 0, backend="sync"),
    "more than the episodes": lambda: VecEnv(CART, 20, 0),
    "async": lambda: VecEnv(CART, 6, 0, backend="async", num_workers=2),
    "native": lambda: VecEnv.from_vector(gym.make_vec(CART, 5, "sync"), seed=0),
}


def collector_in(env):
    torch.manual_seed(0)
    return EpisodeCollector(env, RandomActor(env.action_space))


def starts(episodes):
    return [tuple(episode.obs[0].tolist()) for episode in episodes]


@pytest.mark.parametrize("kind", ENVS)
def test_groups_stay_whole_and_no_start_comes_twice(kind):
    with ENVS[kind]() as env:
        collector = collector_in(env)
        episodes = [x for _ in range(3) for x in collector.collect(12, group=4)]
    found = starts(episodes)
    assert found == [start for start in found[::4] for _ in range(4)]
    assert len(set(found)) == 9
    assert len(set(map(len, episodes[:4]))) > 1 and all(x.terminated for x in episodes)
    assert collector.steps == sum(map(len, episodes))
    assert sorted(collector.pop_finished().lengths.tolist()) == sorted(map(len, episodes))


def test_the_starts_follow_from_the_seed_on_any_back_end():
    def first(seed, backend="auto"):
        return starts(collector_in(VecEnv(CART, 4, seed, backend=backend)).collect(8, group=4))

    assert first(0) == first(0, "sync") != first(1)
    assert first(None) != first(None)


def test_the_environments_draw_apart_afterwards():
    env = VecEnv(CART, 4, 0)
    once, again = (starts(collector_in(env).collect(4, group=4)) for _ in range(2))
    assert once != again
    assert len(set(starts(collector_in(env).collect(4)))) == 4
    collector_in(env).collect(4, group=4)
    steps = TransitionCollector(env, RandomActor(env.action_space)).collect(1)
    assert len(steps.obs.unique(dim=0)) == 4


@pytest.mark.parametrize("source", [CART, Dice])
@pytest.mark.parametrize("seed", [0, None])
def test_resuming_is_exact(source, seed, tmp_path):
    def go_on(collector):
        episodes = collector.collect(6, group=3) + collector.collect(4)
        return [episode.all_obs.tolist() for episode in episodes]

    collector = collector_in(VecEnv(source, 4, seed))
    collector.collect(6, group=3)
    checkpoint.save(tmp_path / "saved", collector=collector)
    expected, resumed = go_on(collector), collector_in(VecEnv(source, 4, seed))
    checkpoint.load(tmp_path / "saved", collector=resumed)
    assert go_on(resumed) == expected


class Deaf(Dice):
    def reset(self, *, seed=None, options=None):
        return super().reset()


def test_what_cannot_give_groups_is_refused():
    with pytest.raises(ValueError, match="multiple of group=4, got 6"):
        collector_in(VecEnv(CART, 2)).collect(6, group=4)
    with pytest.raises(ValueError, match="group"):
        collector_in(VecEnv(CART, 2)).collect(6, group=0)
    with pytest.raises(RuntimeError, match="no common start"):
        collector_in(VecEnv(Deaf, 2)).collect(2, group=2)
    with pytest.raises(MixingError, match="one by one"):
        collector_in(stacked_env(CART, 2, [0, 100])).collect(4, group=2)
    with pytest.raises(gym.error.Error, match="a seed for each"):
        collector_in(VecEnv.from_vector(gym.make_vec(CART, 2))).collect(2, group=2)

    class Own:
        num_envs, same_step_reset, action_space = 2, True, Dice.action_space

    with pytest.raises(TypeError, match="need a VecEnv"):
        collector_in(Own()).collect(2, group=2)

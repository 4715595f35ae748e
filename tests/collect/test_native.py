"""`VecEnv.from_vector`, on the real vector environments of Gymnasium, ale-py and EnvPool."""

import importlib

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from rl_mind import checkpoint
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator, StackedEvaluator
from rl_mind.stacking import Stack
from tests.collect.test_collectors import naive_steps, rows
from tests.collect.toys import Dice, Threshold

pytestmark = pytest.mark.filterwarnings("ignore:.*seed.*:UserWarning")


def atari(**options):
    importlib.import_module("ale_py")
    small = {"img_height": 16, "img_width": 16, "max_num_frames_per_episode": 120}
    return gym.make_vec("ALE/Breakout-v5", 2, **small | options)


def pool(name="CartPole-v1", **options):
    return importlib.import_module("envpool").make_gymnasium(name, num_envs=2, seed=3, **options)


def cartpole():
    return gym.make_vec("CartPole-v1", 2, vectorization_mode="vector_entry_point")


class Hashing(Actor):
    """An action of 0 or 1 that depends on the observation alone."""

    def forward(self, obs):
        return Action((obs.flatten(1).double().sum(1) * 997).long() % 2)


def episodes_by_hand(envs, seed, count):
    """By copy, its first steps, from an environment with next-step resets."""
    obs = np.array(envs.reset(seed=seed)[0])
    steps, ended = [[] for _ in obs], np.zeros(len(obs), bool)
    while min(map(len, steps)) < count:
        action = Hashing()(torch.tensor(obs)).value.numpy()
        next_obs, reward, terminated, truncated, _ = envs.step(action)
        for copy in np.flatnonzero(~ended):
            fields = obs, action, reward, next_obs, terminated, truncated
            steps[copy].append(tuple(field[copy].tolist() for field in fields))
        obs, ended = np.array(next_obs), terminated | truncated
    envs.close()
    return [own[:count] for own in steps]


def by_copy(rollout):
    fields = "obs", "action", "reward", "next_obs", "terminated", "truncated"
    columns = [getattr(getattr(rollout, x), "value", getattr(rollout, x)) for x in fields]
    return [rows(*(x[:, copy] for x in columns)) for copy in range(rollout.reward.shape[1])]


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_gymnasiums_own_in_every_reset_mode(kind, mode):
    envs = kind([Dice] * 3, autoreset_mode=mode)
    with VecEnv.from_vector(envs, seed=7, same_step_reset=True) as env:
        env.observe_info({"time": 0})
        actor = Threshold()
        actor.register_forward_pre_hook(lambda _, obs: obs[0].value)
        rollout = RolloutCollector(env, actor).collect(40)
    assert envs.closed
    for obs in (rollout.obs, rollout.next_obs):
        assert torch.equal(obs.info.time, obs.value[..., 0].long())
    for copy, got in enumerate(by_copy(rollout)):
        expected = naive_steps(7 + copy, True)
        assert got == [next(expected) for _ in got]


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_the_reset_mode_is_found(mode):
    env = VecEnv.from_vector(SyncVectorEnv([Dice], autoreset_mode=mode))
    assert env.same_step_reset is (mode is not AutoresetMode.NEXT_STEP)
    assert env.backend == "native"


SEEDS = np.array([3, 4], np.int32)
OURS_AND_THEIRS = {
    "ale": (atari, atari, SEEDS),
    "ale, same step": (lambda: atari(autoreset_mode="SameStep"), atari, SEEDS),
    "envpool": (pool, pool, None),
    "envpool, time limit": (*[lambda: pool(max_episode_steps=9)] * 2, None),
}


@pytest.mark.parametrize("name", OURS_AND_THEIRS)
def test_rollouts_are_the_librarys_own_steps(name):
    ours, theirs, seed = OURS_AND_THEIRS[name]
    with VecEnv.from_vector(ours(), seed=3, same_step_reset=True, keep_dtype=True) as env:
        collector = RolloutCollector(env, Hashing())
        rollout = collector.collect(90)
    assert rollout.done.sum(0).min() >= 2
    assert by_copy(rollout) == episodes_by_hand(theirs(), seed, 90)
    assert len(collector.pop_finished()) == rollout.done.sum()


@pytest.mark.parametrize(("make", "seed"), [(atari, SEEDS), (pool, None), (cartpole, 3)])
def test_episodes_and_evaluations_with_next_step_resets(make, seed):
    expected = episodes_by_hand(make(), seed, 90)
    lengths = [next(n for n, x in enumerate(own, 1) if x[4] or x[5]) for own in expected]
    firsts = [own[:length] for own, length in zip(expected, lengths, strict=True)]
    with VecEnv.from_vector(make(), seed=3, keep_dtype=True) as env:
        episodes = EpisodeCollector(env, Hashing()).collect(2)
    for episode, own in zip(episodes, firsts, strict=True):
        steps = episode.transitions()
        got = rows(steps.obs, steps.action.value, steps.reward, steps.next_obs, steps.terminated)
        assert got == [step[:5] for step in own]
    with VecEnv.from_vector(make(), seed=3) as env:
        result = Evaluator(env, 0).evaluate(Hashing())
    assert result.lengths.tolist() == lengths
    assert result.rewards.tolist() == [sum(step[2] for step in own) for own in firsts]


@pytest.mark.parametrize("make", [atari, pool, cartpole])
def test_a_checkpoint_resumes_with_fresh_episodes(make, tmp_path):
    first, second = (
        TransitionCollector(VecEnv.from_vector(make(), seed=3), Hashing()) for _ in range(2)
    )
    first.collect(5)
    checkpoint.save(tmp_path / "saved", collector=first)
    with pytest.warns(checkpoint.InexactResumeWarning, match="fresh episodes"):
        checkpoint.load(tmp_path / "saved", collector=second)
    assert second.steps == 10
    steps = second.collect(60)
    finished = second.pop_finished()
    assert 0 < finished.lengths.sum() <= len(steps)
    assert finished.lengths[0] * 2 == finished.steps[0] - 10  # It began after the load.


def test_a_rollout_collector_says_what_to_do_about_next_step_resets():
    with pytest.raises(ValueError, match=r"same_step_reset=True to VecEnv\.from_vector"):
        RolloutCollector(VecEnv.from_vector(cartpole()), Hashing())
    with pytest.raises(ValueError, match=r"not known to obey.*use VecEnv\(env_id"):
        VecEnv.from_vector(cartpole(), same_step_reset=True)


@pytest.mark.parametrize(
    "use",
    [
        lambda envs: TransitionCollector(envs, Hashing()),
        lambda envs: RolloutCollector(envs, Hashing()),
        lambda envs: EpisodeCollector(envs, Hashing()),
        lambda envs: Evaluator(envs, 0),
        lambda envs: StackedEvaluator(Stack([0]), envs, 0),
        lambda envs: VecEnv(envs, 2),
        lambda envs: VecEnv(lambda: envs, 2),
    ],
)
@pytest.mark.parametrize("make", [cartpole, pool])
def test_passing_one_for_a_vec_env_names_from_vector(use, make):
    with pytest.raises(TypeError, match=r"VecEnv\.from_vector"):
        use(make())


@pytest.mark.parametrize(
    ("make", "options", "text"),
    [
        (lambda: gym.make("CartPole-v1"), {}, "takes a Gymnasium vector environment"),
        (lambda: pool(batch_size=1), {}, "leave out its batch_size"),
        (lambda: atari(batch_size=1), {}, "leave out its batch_size"),
        (lambda: atari(autoreset_mode="SameStep"), {"same_step_reset": False}, "leave out"),
        (
            lambda: gym.wrappers.vector.ClipReward(SyncVectorEnv([Dice]), 0, 1),
            {"same_step_reset": True},
            "Vector wrappers",
        ),
    ],
)
def test_what_would_give_false_steps_is_refused(make, options, text):
    with pytest.raises((TypeError, ValueError), match=text):
        VecEnv.from_vector(make(), **options)

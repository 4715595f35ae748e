import copy
import pickle

import gymnasium as gym
import pytest
import torch

from rl_mind.actors import RandomActor
from rl_mind.checkpoint import InexactResumeWarning, allow_fresh_episodes
from rl_mind.collectors import TransitionCollector
from rl_mind.env import VecEnv
from tests.collect.toys import Dice


def play(env, count):
    actions = [torch.tensor([time % 2, 1, 0]) for time in range(count)]
    return [{k: v.tolist() for k, v in vars(env.step(action)).items()} for action in actions]


@pytest.mark.parametrize("same_step", [False, True])
@pytest.mark.parametrize(
    ("saved_from", "loaded_into"),
    [
        ("auto", "auto"),
        ("auto", "sync"),
        ("handed over", "auto"),
        ("sync", "auto"),
        ("sync", "async"),
        ("async", "sync"),
    ],
)
@pytest.mark.parametrize("before", [0, 9, 10])
def test_a_state_carries_on_exactly(saved_from, loaded_into, same_step, before):
    backend = "auto" if saved_from == "handed over" else saved_from
    with (
        VecEnv("CartPole-v1", 3, None, same_step, backend=backend, max_episode_steps=12) as env,
        VecEnv("CartPole-v1", 3, 1, same_step, backend=loaded_into, max_episode_steps=12) as twin,
    ):
        env.reset()
        play(env, before)
        if saved_from == "handed over":
            assert len(env.gym_unwrapped) == 3
        play(env, 2)
        twin.load_state_dict(env.state_dict())
        assert play(twin, 25) == play(env, 25)
        assert torch.equal(twin.reset(), env.reset())


@pytest.mark.parametrize("backend", ["auto", "sync"])
def test_a_state_from_before_the_first_reset_keeps_the_seed(backend):
    env, twin = (VecEnv("CartPole-v1", 3, seed, backend=backend) for seed in (1, 9))
    twin.load_state_dict(env.state_dict())
    assert torch.equal(twin.reset(), env.reset())


@pytest.mark.parametrize("backend", ["sync", "async"])
@pytest.mark.parametrize(
    "wrapper", [gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward]
)
def test_an_env_that_cannot_be_restored_says_so_and_is_unchanged(wrapper, backend):
    with (
        VecEnv(Dice, 3, 0, True, [wrapper], backend=backend) as env,
        VecEnv(Dice, 3, 0, True, [wrapper]) as twin,
    ):
        for each in (env, twin):
            each.reset()
            play(each, 30)
        with pytest.raises(ValueError, match=r"sub-environment \d cannot be restored"):
            env.load_state_dict(env.state_dict())
        assert play(env, 5) == play(twin, 5)


@pytest.mark.parametrize("change", ["wrapper", "edit"])
def test_hidden_state_is_noticed_even_just_after_a_reset(change):
    wrappers = [gym.wrappers.NormalizeReward] if change == "wrapper" else []
    env = VecEnv("Pendulum-v1", 3, 0, True, wrappers, max_episode_steps=5)
    if change == "edit":
        env.gym_env.set_attr("g", 2.0)
    env.reset()
    play(env, 10)
    with pytest.raises(ValueError, match="cannot be restored"):
        env.load_state_dict(env.state_dict())


def test_the_action_log_is_bounded(monkeypatch):
    monkeypatch.setattr("rl_mind.env._backends._replay.MAX_REPLAYED_STEPS", 3)
    env = VecEnv("Acrobot-v1", 3, backend="sync")
    env.reset()
    play(env, 9)
    with pytest.warns(InexactResumeWarning, match="more than 3 steps long"):
        state = env.state_dict()
    assert len(state["copies"][0]["current"]["actions"]) == 4
    with pytest.raises(ValueError, match=r"longer than 3 steps.*allow_fresh_episodes"):
        env.load_state_dict(state)
    with pytest.warns(InexactResumeWarning, match="fresh episodes"), allow_fresh_episodes():
        env.load_state_dict(state)
    assert len(env.reset()) == 3


def test_another_envs_state_is_refused():
    with pytest.raises(ValueError, match=r"saved with arguments=\{'g': 2.0\}"):
        VecEnv("Pendulum-v1", 1).load_state_dict(VecEnv("Pendulum-v1", 1, g=2).state_dict())
    with pytest.raises(ValueError, match="num_envs=2, but this VecEnv has num_envs=3"):
        VecEnv("CartPole-v1", 3).load_state_dict(VecEnv("CartPole-v1", 2).state_dict())


@pytest.mark.parametrize("backend", ["auto", "sync"])
@pytest.mark.parametrize(
    "other",
    [
        {"desc": ["SF", "HG"]},
        {"desc": ["SF", "FG"], "reward_schedule": (2, 0, 0)},
        {"map_name": "8x8"},
    ],
)
def test_another_map_is_refused_even_where_fresh_episodes_are_allowed(backend, other):
    saved = VecEnv("FrozenLake-v1", 1, 0, backend=backend, desc=["SF", "FG"])
    saved.reset()
    with pytest.raises(ValueError, match="saved with"), allow_fresh_episodes():
        VecEnv("FrozenLake-v1", 1, backend=backend, **other).load_state_dict(saved.state_dict())
    same = VecEnv("FrozenLake-v1", 1, backend="sync", desc=("SF", "FG"))
    same.load_state_dict(saved.state_dict())
    assert same.step([2]).obs == saved.step([2]).obs


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(
    ("name", "needs"), [("Walker2d-v5", "mujoco"), ("LunarLander-v3", "Box2D")]
)
def test_a_copy_that_loses_the_physics_starts_afresh_and_says_so(name, needs, duplicate):
    pytest.importorskip(needs)
    env = VecEnv(name, 1, 0)
    collector = TransitionCollector(env, RandomActor(env.action_space))
    collector.collect(15)
    with pytest.warns(InexactResumeWarning, match="the copy starts fresh episodes"):
        twin = duplicate(collector)
    batch = twin.collect(5)
    # The same five steps in a plain environment, from the reset that follows the seeded one.
    plain = VecEnv(name, 1, 0)
    plain.reset()
    assert torch.equal(plain.reset(), batch.obs[:1])
    assert torch.equal(
        torch.cat([plain.step(x[None]).obs for x in batch.action.value]), batch.next_obs
    )

import gymnasium as gym
import pytest
import torch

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
        with pytest.raises(ValueError, match=r"copy \d of the environment cannot be restored"):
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
    assert len(env.state_dict()["copies"][0]["current"]["actions"]) == 4
    with pytest.raises(ValueError, match="longer than 3 steps"):
        env.load_state_dict(env.state_dict())


def test_another_envs_state_is_refused():
    with pytest.raises(ValueError, match=r"saved with arguments=\{'g': 2.0\}"):
        VecEnv("Pendulum-v1", 1).load_state_dict(VecEnv("Pendulum-v1", 1, g=2).state_dict())
    with pytest.raises(ValueError, match="num_envs=2, but this VecEnv has num_envs=3"):
        VecEnv("CartPole-v1", 3).load_state_dict(VecEnv("CartPole-v1", 2).state_dict())

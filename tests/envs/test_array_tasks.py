"""Bit flipping and token reversal: their rules, and that a batch equals real environments."""

import itertools
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from rl_mind.env import VecEnv
from rl_mind.envs import BitFlipEnv, TokenReversalEnv
from tests.envs.batched.twins import MODES, assert_identical, make_sync

TASKS = [
    ("BitFlip-v0", {"n_bits": 3}),
    ("BitFlip-v0", {"n_bits": 3, "max_episode_steps": 5}),
    ("TokenReversal-v0", {"n_tokens": 2, "max_length": 2}),
]


@pytest.mark.parametrize("name", ["BitFlip-v0", "TokenReversal-v0"])
def test_gymnasium_accepts_it(name):
    check_env(gym.make(name).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "kwargs"), TASKS)
def test_a_batch_gives_the_numbers_of_real_environments(name, kwargs, mode):
    fast, real = (
        gym.make_vec(name, 4, autoreset_mode=mode, **kwargs),
        make_sync(name, 4, mode, **kwargs),
    )
    assert not isinstance(fast, gym.vector.SyncVectorEnv)
    assert (fast.observation_space, fast.action_space) == (
        real.observation_space,
        real.action_space,
    )
    assert_identical(fast.reset(seed=3), real.reset(seed=3))
    successes = 0
    for actions in np.random.default_rng(0).integers(3, size=(80, 4)):
        assert_identical(fast.step(actions), expected := real.step(actions))
        successes += expected[4].get("final_info", expected[4]).get("is_success", np.zeros(1)).sum()
    assert successes > 5


@pytest.mark.parametrize("same_step", [False, True])
@pytest.mark.parametrize(("name", "kwargs"), TASKS)
def test_a_batch_is_restored_pickled_and_handed_over(name, kwargs, same_step):
    env, loaded, real = (
        VecEnv(name, 4, 0, same_step, backend=x, **kwargs) for x in ("batched", "batched", "sync")
    )
    actions = torch.randint(3, (30, 4), generator=torch.Generator().manual_seed(0))
    for each in env, real:
        each.reset()
        for action in actions[:7]:
            each.step(action)
    loaded.load_state_dict(env.state_dict())
    others = [loaded, pickle.loads(pickle.dumps(env)), env]
    assert len(env.gym_unwrapped) == 4 and env.backend == "sync"
    for action in actions[7:]:
        expected = torch.utils._pytree.tree_leaves(real.step(action))
        for other in others:
            assert all(
                map(torch.equal, torch.utils._pytree.tree_leaves(other.step(action)), expected)
            )


@pytest.mark.parametrize("n_bits", [1, 5])
def test_flipping_the_wrong_bits_reaches_the_goal(n_bits):
    env = BitFlipEnv(n_bits)
    for seed in range(20):
        obs, _ = env.reset(seed=seed)
        *first, last = np.flatnonzero(obs["observation"] != obs["desired_goal"])
        for bit in first:
            assert env.step(bit)[1:] == (-1, False, False, {"is_success": False})
        obs, reward, terminated, _, info = env.step(last)
        assert (reward, terminated, info) == (0, True, {"is_success": True})
        assert (obs["achieved_goal"] == obs["desired_goal"]).all()
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(("kwargs", "limit"), [({}, 12), ({"max_episode_steps": 20}, 20)])
def test_the_time_limit_of_bit_flipping(kwargs, limit):
    env = gym.make("BitFlip-v0", **kwargs)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(limit)] == [False] * (limit - 1) + [True]


def test_goals_are_judged_in_batches_of_any_shape():
    env, achieved, desired = BitFlipEnv(2), [[[0, 1], [1, 1]]], [[[0, 1], [1, 0]]]
    assert env.compute_reward(achieved, desired, {}).tolist() == [[0, -1]]
    assert env.compute_terminated(achieved, desired, {}).tolist() == [[True, False]]


def test_only_the_reversed_prompt_is_rewarded():
    env, prompts = TokenReversalEnv(2, 3), set()
    seeds = {tuple(env.reset(seed=seed)[0][0]): seed for seed in range(150)}
    for seed, tokens in itertools.product(seeds.values(), itertools.product(range(3), repeat=3)):
        prompts.add(prompt := tuple(filter(None, env.reset(seed=seed)[0][0])))
        answer = tuple(itertools.takewhile(bool, tokens))
        *before, last = [env.step(token) for token in tokens[: len(answer) + 1]]
        assert all(step[1:4] == (0, False, False) for step in before)
        right = answer == prompt[::-1]
        assert last[1:] == (right, True, False, {"is_success": right})
        assert tuple(filter(None, last[0][1])) == answer
    assert len(prompts) == 2 + 4 + 8


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="n_bits must be an integer from 1"):
        VecEnv("BitFlip-v0", 2, n_bits=0)
    with pytest.raises(TypeError, match="length"):
        VecEnv("TokenReversal-v0", 2, length=2)
    env = BitFlipEnv(3)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="integers from 0 to 2"):
        env.step(-1)

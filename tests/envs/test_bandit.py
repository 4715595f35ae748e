"""The bandit, and its simulator."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rl_mind.envs._bandit import make_simulator
from tests.envs.batched.twins import MODES, assert_identical, make_sync


def simulator(num_envs, mode=MODES[0], **kwargs):
    return make_simulator(gym.spec("Bandit-v0"), num_envs, mode, kwargs)


def test_it_is_a_gymnasium_environment():
    check_env(gym.make("Bandit-v0", drift=0.1).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("drift", [0, 0.1])
def test_means_rewards_and_drift_have_their_distributions(drift):
    env = simulator(1000, k=3, center=[0, 4, 8], spread=2, drift=drift)
    first = env.reset(seed=0)[1]["means"]
    np.testing.assert_allclose([first.mean(0), first.std(0)], [[0, 4, 8], [2] * 3], atol=0.2)
    for _ in range(25):
        _, reward, terminated, truncated, info = env.step(np.ones(1000, int))
    noise = reward - info["means"][:, 1]
    assert [noise.mean(), noise.std()] == pytest.approx([0, 1], abs=0.1)
    assert (info["means"] - first).std() == pytest.approx(5 * drift, rel=0.05)
    assert not (terminated | truncated).any()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kwargs", [{}, {"drift": 0.1, "max_episode_steps": 7}])
def test_the_simulator_equals_real_environments_also_after_saving(mode, kwargs):
    fast, sync = simulator(3, mode, **kwargs), make_sync("Bandit-v0", 3, mode, **kwargs)
    assert_identical(fast.reset(seed=1), sync.reset(seed=1))
    for time, actions in enumerate(np.random.default_rng(0).integers(10, size=(300, 3))):
        assert_identical(fast.step(actions), sync.step(actions))
        if time == 2:  # From here on, their episodes end at different times.
            resets = [x.reset(options={"reset_mask": np.arange(3) == 1}) for x in (fast, sync)]
            assert_identical(*resets)
        if time in (6, 20):
            state, fast = (
                fast.state_dict(),
                pickle.loads(pickle.dumps(simulator(3, mode, **kwargs))),
            )
            fast.load_state_dict(state)
    fast.hand_over(heirs := [make() for make in sync.env_fns])
    for heir, real in zip(heirs, sync.envs, strict=True):
        assert_identical(heir.unwrapped.step(0), real.unwrapped.step(0))


def test_the_state_of_another_bandit_is_refused():
    with pytest.raises(ValueError, match="other arguments"):
        simulator(2, drift=0.1).load_state_dict(simulator(2).state_dict())


@pytest.mark.parametrize(
    "kwargs", [{"k": 0}, {"center": [1, 2]}, {"center": np.nan}, {"spread": -1}, {"drift": "a"}]
)
def test_unfit_arguments_are_refused(kwargs):
    with pytest.raises(ValueError, match=f"{next(iter(kwargs))} must"):
        gym.make("Bandit-v0", **kwargs)


def test_an_arm_that_it_lacks_is_refused():
    with pytest.raises(ValueError, match="from 0 to 9"):
        gym.make("Bandit-v0").unwrapped.step(-1)

import copy
import pickle
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from rl_mind.actors import RandomActor
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, make_struct
from rl_mind.data import ReplayBuffer
from rl_mind.env import VecEnv
from tests.collect.toys import Counter, Dice, Mirror
from tests.envs.batched.twins import UnroundedSync


@pytest.mark.parametrize("same_step", [False, True])
@pytest.mark.parametrize("backend", ["auto", "sync", "async"])
@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "LunarLander-v3"])
def test_equals_gymnasiums_sync_vector_env(name, backend, same_step):
    mode = AutoresetMode.SAME_STEP if same_step else AutoresetMode.NEXT_STEP
    reference = UnroundedSync(
        [partial(gym.make, name, max_episode_steps=20)] * 3, autoreset_mode=mode
    )
    reference.action_space.seed(0)
    with VecEnv(name, 3, 7, same_step, backend=backend, max_episode_steps=20) as env:
        for seed in (7, None):
            assert np.array_equal(env.reset(), reference.reset(seed=seed)[0])
            for _ in range(45):
                actions = reference.action_space.sample()
                obs, reward, terminated, truncated, info = reference.step(actions)
                step, next_obs = env.step(torch.from_numpy(actions)), obs.copy()
                for row in np.flatnonzero(info.get("_final_obs", [])):
                    next_obs[row] = info["final_obs"][row]
                expected = (obs, next_obs, reward.astype(np.float32), terminated, truncated)
                assert data_equivalence(
                    tuple(x.numpy() for x in vars(step).values()), expected, exact=True
                )
                assert data_equivalence(env.info, info, exact=True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "batched"),
        ({"wrappers": [gym.wrappers.RecordEpisodeStatistics]}, "sync"),
        ({"render_mode": "rgb_array"}, "sync"),
    ],
)
def test_auto_takes_a_simulator_only_when_sure(options, expected):
    assert VecEnv("CartPole-v1", 2, **options).backend == expected


@pytest.mark.parametrize("same_step", [False, True])
@pytest.mark.parametrize("touch_at", [0, 9, 10, 13])
def test_touching_the_copies_hands_the_state_over(same_step, touch_at):
    env, twin = (VecEnv("CartPole-v1", 3, 0, same_step, backend=x) for x in ("auto", "sync"))
    assert torch.equal(env.reset(), twin.reset())
    assert env.gym_env.single_action_space == spaces.Discrete(2)
    for time in range(40):
        assert env.backend == ("batched" if time <= touch_at else "sync")
        if time == touch_at:
            env.gym_unwrapped[1].gravity = twin.gym_env.envs[1].unwrapped.gravity = 1.0
        step, expected = env.step(torch.ones(3).long()), twin.step(torch.ones(3).long())
        torch.testing.assert_close(vars(step), vars(expected), rtol=0, atol=0)


@pytest.mark.parametrize("backend", ["auto", "sync", "async"])
def test_gym_env_works_like_a_sync_vector_env(backend):
    reference = SyncVectorEnv([partial(gym.make, "CartPole-v1")] * 3)
    with VecEnv("CartPole-v1", 3, backend=backend) as env:
        outputs = []
        for each in (env.gym_env, reference):
            seen = [each.reset(seed=4), each.step([0, 1, 1])]
            seen.append(each.reset(options={"reset_mask": np.array([False, True, False])}))
            each.set_attr("gravity", [1.0, 2.0, 3.0])
            outputs.append((*seen, each.get_attr("gravity"), each.step(np.array([1, 0, 1]))))
        assert data_equivalence(*outputs, exact=True)


def test_wrapping_gym_env_or_a_copy_takes_effect():
    env = VecEnv("CartPole-v1", 2, 0, max_episode_steps=7)
    assert env.gym_env.spec.max_episode_steps == 7
    env.reset()
    env.gym_env = gym.wrappers.vector.TransformReward(env.gym_env, lambda reward: reward * 10)
    assert (env.step([0, 1]).reward.tolist(), env.backend) == ([10, 10], "batched")
    copies = env.gym_env.unwrapped.envs
    copies[1] = gym.wrappers.TransformReward(copies[1], lambda reward: -reward)
    assert env.step([0, 1]).reward.tolist() == [10, -10]
    assert env.gym_env.unwrapped.np_random_seed == (0, 1)


def test_a_hand_over_keeps_the_last_observation_and_info():
    env, twin = (VecEnv("FrozenLake-v1", 2, 0, backend=x) for x in ("auto", "sync"))
    seen = []
    for each in (env, twin):
        each.reset(), each.step([1, 2]), each.gym_unwrapped
        with pytest.raises(ValueError, match="reset_mask"):
            each.reset(options={"reset_mask": [1, 0]})
        info, obs = each.info, each.reset(options={"reset_mask": [True, False]})
        seen.append((info, obs.tolist(), each.step([1, 2]).obs.tolist()))
    assert data_equivalence(*seen, exact=True)


def test_a_plain_vector_env_can_be_a_third_partys_simulator(monkeypatch):
    class Entry:
        def load(self):
            return lambda spec, n, mode, kwargs: SyncVectorEnv([Dice] * n, autoreset_mode=mode)

    monkeypatch.setitem(gym.registry, "Dice-v0", gym.envs.registration.EnvSpec("Dice-v0", Dice))
    entries = SimpleNamespace(select=lambda name: [Entry()])
    monkeypatch.setattr("rl_mind.env._recipe._simulator_entries", lambda: entries)
    env, twin = VecEnv("Dice-v0", 3, 0, True), VecEnv(Dice, 3, 0, True)
    assert (env.backend, env.reset().tolist()) == ("batched", twin.reset().tolist())
    for _ in range(20):
        torch.testing.assert_close(vars(env.step([0, 1, 0])), vars(twin.step([0, 1, 0])))
    with pytest.raises(NotImplementedError, match='backend="sync"'):
        _ = env.gym_unwrapped


class WithOwnAttributes(VecEnv):
    def __init__(self):
        self.device = "mine"
        super().__init__("CartPole-v1", 2, 0)
        self.observation_space, self.action_space = spaces.Discrete(7), spaces.Discrete(1)


def test_a_subclass_may_assign_the_device_and_the_spaces():
    env = WithOwnAttributes().observe_info({"absent": 0.0})
    env.reset()
    env.load_state_dict(env.state_dict())
    for each in (env, pickle.loads(pickle.dumps(env))):
        assert each.step([0, 1]).obs.value.is_cpu
        assert (each.device, each.n_states, each.n_actions) == ("mine", 7, 1)


def test_the_spaces_follow_a_wrapper_even_once_they_have_been_read():
    env = VecEnv("Pendulum-v1", 2, 0)
    assert (env.observation_dim, env.action_space.high[0]) == (3, 2)
    rescaled = gym.wrappers.vector.RescaleAction(env.gym_env, -1.0, 1.0)
    env.gym_env = gym.wrappers.vector.ReshapeObservation(rescaled, (3, 1))
    assert (env.observation_space.shape, env.action_space.high[0]) == ((3, 1), 1)


def test_seeds_apply_to_the_first_reset_or_when_given():
    env = VecEnv("CartPole-v1", np.int64(2), seed=np.int32(5))
    first = env.reset()
    assert not torch.equal(env.reset(), first)
    assert torch.equal(env.reset(seed=5), first)
    assert torch.equal(VecEnv("CartPole-v1", 2, seed=[6, 5]).reset(), first.flip(0))


@pytest.mark.parametrize("backend", ["sync", "async"])
def test_a_reused_array_does_not_change_the_final_observation(backend):
    with VecEnv(Counter, 1, same_step_reset=True, backend=backend) as env:
        env.reset()
        action = torch.tensor([[0.5]])
        steps = [env.step(action) for _ in range(3)]
    assert [(x.obs.item(), x.next_obs.item()) for x in steps] == [(1, 1), (2, 2), (0, 3)]
    assert steps[0].obs.data_ptr() != steps[0].next_obs.data_ptr()
    assert action.item() == 0.5


@pytest.mark.parametrize("backend", ["auto", "sync"])
@pytest.mark.parametrize(
    ("name", "actions", "message"),
    [
        ("CartPole-v1", torch.tensor([1, 0.9]), "from 0 to 1, but sub-environment 1 got 0.8"),
        ("CartPole-v1", torch.tensor([1, torch.nan]), "sub-environment 1 got nan"),
        ("CartPole-v1", torch.tensor([1, 7]), "sub-environment 1 got 7"),
        ("CartPole-v1", torch.tensor([1, -1]), "sub-environment 1 got -1"),
        ("CartPole-v1", torch.tensor([1]), r"shape \[2\].*got \[1\]"),
        ("CartPole-v1", torch.tensor(1), r"shape \[2\].*got \[\]"),
        ("CartPole-v1", Action(torch.tensor([1, 1])), r"action\.value"),
        ("Pendulum-v1", torch.zeros(2, 5), r"shape \[2, 1\].*got \[2, 5\]"),
        ("Pendulum-v1", torch.zeros(1, 2), r"got \[1, 2\]"),
        ("Pendulum-v1", torch.tensor([0, torch.nan]), "sub-environment 1 got"),
    ],
)
def test_unfit_actions_are_refused_before_any_copy_steps(name, actions, message, backend):
    env, twin = VecEnv(name, 2, 0, backend=backend), VecEnv(name, 2, 0)
    env.reset(), twin.reset()
    with pytest.raises((TypeError, ValueError), match=message):
        env.step(actions)
    # Whole floats, a spare or missing unit dimension and a gradient are all fine.
    fine = torch.ones(2, requires_grad=True)
    assert torch.equal(env.step(fine).obs, twin.step(torch.ones(2, 1).long()).obs)


def test_blackjack_gives_one_row_per_copy():
    assert VecEnv("Blackjack-v1", 3, seed=0).reset().tolist() == [
        [11, 10, 0],
        [20, 7, 0],
        [6, 10, 0],
    ]


@pytest.mark.parametrize(
    ("space", "indices", "value"),
    [
        (spaces.Discrete(3, start=-1), [0], -1),
        (spaces.MultiDiscrete([3, 2], start=[-1, 5]), [[2, 0]], [1, 5]),
        (spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Discrete(2)]), [[0, 1]], [-1, 1]),
    ],
)
def test_indices_count_from_zero_both_ways(space, indices, value):
    env = VecEnv(Mirror, 1, space=space)
    env.reset()
    assert env.step(torch.tensor(indices)).obs.tolist() == indices
    assert np.array(env.gym_unwrapped[0].action).tolist() == value


IMAGE = spaces.Box(0, 255, (2, 2), np.uint8)
NESTED = spaces.Dict(
    {
        "a-b": spaces.Discrete(3, start=2),
        "class": spaces.Tuple([IMAGE, spaces.MultiBinary(2)]),
        "set_": spaces.Dict(map=spaces.Box(-1, 1, (1,))),
    }
)


@pytest.mark.parametrize("backend", ["sync", "async"])
@pytest.mark.parametrize(
    "space",
    [
        NESTED,
        IMAGE,
        spaces.MultiBinary([2, 2]),
        spaces.MultiDiscrete([2, 3]),
        spaces.Tuple([spaces.Discrete(2)] * 2),
    ],
)
def test_every_space_goes_through_collectors_buffers_and_pickles(space, backend):
    with VecEnv(Mirror, 2, same_step_reset=True, backend=backend, space=space) as env:
        actor, buffer = RandomActor(env.action_space), ReplayBuffer(9)
        buffer.add(TransitionCollector(env, actor).collect(4))
        buffer.add(RolloutCollector(env, actor).collect(2).flatten())
        assert len(EpisodeCollector(env, actor).collect(3)[2].all_obs) == 4
    reloaded = ReplayBuffer(9)
    reloaded.load_state_dict(pickle.loads(pickle.dumps(buffer)).state_dict())
    batch, leaves = reloaded.sample(20), torch.utils._pytree.tree_leaves
    sent = leaves(batch.action.value)
    seen = leaves(batch.next_obs)
    assert torch.equal(
        *(torch.column_stack([x.reshape(20, -1).float() for x in side]) for side in (sent, seen))
    )


def test_dict_observations_share_one_class_that_loads_in_a_new_process():
    first, second = (VecEnv(Mirror, 2, space=NESTED).reset() for _ in range(2))
    joined = first.cat([first, second])
    assert type(first) is type(second) is type(joined)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)['class'].item_0.shape)"
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(joined))
    assert b"[4, 2, 2]" in output


def test_images_become_float32_unless_the_dtype_is_kept():
    assert VecEnv(Mirror, 1, space=IMAGE).reset().dtype == torch.float32
    assert VecEnv(Mirror, 1, keep_dtype=True, space=IMAGE).reset().dtype == torch.uint8


def test_outputs_go_to_the_device():
    env = VecEnv("CartPole-v1", 2, device="meta")
    assert env.reset().is_meta
    assert all(x.is_meta for x in vars(env.step([0, 1])).values())


def test_sizes_name_the_one_that_applies():
    pendulum, lake = VecEnv("Pendulum-v1", 1), VecEnv("FrozenLake-v1", 1)
    assert (pendulum.observation_dim, pendulum.action_dim, pendulum.is_continuous) == (3, 1, True)
    assert (lake.n_states, lake.n_actions, lake.is_continuous) == (16, 4, False)
    for env, wrong, right in [
        (pendulum, "n_states", "observation_dim"),
        (pendulum, "n_actions", "action_dim"),
        (lake, "observation_dim", "n_states"),
        (lake, "action_dim", "n_actions"),
    ]:
        with pytest.raises(TypeError, match=f"Use {right}"):
            getattr(env, wrong)


@pytest.mark.parametrize("backend", ["auto", "sync"])
def test_a_copy_of_an_env_goes_its_own_way(backend):
    env = VecEnv("CartPole-v1", 2, 0, backend=backend)
    env.reset()
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = env.step([0, 1]).obs
    assert all(torch.equal(twin.step([0, 1]).obs, expected) for twin in twins)


def test_a_failing_copy_is_named_and_forces_a_reset():
    env = VecEnv(Dice, 2)
    env.reset()
    del env.gym_unwrapped[1].time
    with pytest.raises(AttributeError, match="Raised by sub-environment 1"):
        env.step([0, 0])
    with pytest.raises(RuntimeError, match=r"call reset\(\)"):
        env.step([0, 0])


def stepped(env, actions):
    env.reset()
    env.step(actions)


def closed():
    with VecEnv("CartPole-v1", 1) as env:
        return env


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: VecEnv("CartPole-v1", 0), "num_envs"),
        (lambda: VecEnv("CartPole-v1", 2, seed=-1), "seed"),
        (lambda: VecEnv("CartPole-v1", 2, seed=[1]), "one per environment"),
        (lambda: VecEnv("CartPole-v1", 2, backend="fast"), "backend must be"),
        (lambda: VecEnv("CartPole-v1", 2, num_workers=2), 'needs backend="async"'),
        (
            lambda: VecEnv("FrozenLake-v1", 2, backend="batched", map_name=None),
            "no installed simulator",
        ),
        (lambda: VecEnv("CartPole-v1", 2, wrappers=gym.Wrapper), "must be a list"),
        (lambda: VecEnv("CartPole-v1", 1).step([0]), r"call reset\(\)"),
        (lambda: closed().reset(), "closed"),
        (lambda: VecEnv(Dice(), 2), "function that makes"),
        (lambda: VecEnv(partial(lambda env: env, Dice()), 2), "one environment twice"),
        (
            lambda: VecEnv(Mirror, 1, space=spaces.Dict(mission=spaces.Text(5))),
            "'mission'.*FilterObservation",
        ),
        (
            lambda: stepped(VecEnv(Mirror, 1, space=NESTED), make_struct({"x": torch.ones(1)})),
            "fields",
        ),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call()

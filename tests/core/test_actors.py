import numpy as np
import pytest
import torch
from gymnasium import spaces

from rl_mind.actors import EpsilonGreedy, GaussianNoise, RandomActor, RecurrentEpsilonGreedy
from rl_mind.core import Action, Actor, RecurrentActor, StochasticAction

MANY = 20_000


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class Echo(Actor):
    def forward(self, obs):
        return StochasticAction(obs, torch.zeros(len(obs)))

    def act(self, obs):
        return obs + 1


class CountingEcho(RecurrentActor):
    def initial_state(self, batch_size):
        return Action(torch.zeros(batch_size))

    def forward(self, obs, state):
        return Action(obs), Action(state.value + 1)


def test_gaussian_noise_explores_in_forward_only():
    obs, actor = torch.zeros(MANY, 2), GaussianNoise(Echo(), 0.3)
    assert type(actor(obs)) is Action
    assert float(actor(obs).value.std()) == pytest.approx(0.3, abs=0.01)
    assert (actor.act(obs) == 1).all()
    clipped = GaussianNoise(Echo(), 5, low=np.array([-1, -2]), high=0.5)(obs).value
    assert (clipped.amin(0).tolist(), clipped.amax(0).tolist()) == ([-1, -2], [0.5, 0.5])


def test_epsilon_greedy_explores_each_copy_on_its_own():
    obs, expected = (
        torch.zeros(MANY, dtype=torch.long),
        pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.01),
    )
    actor = EpsilonGreedy(Echo(), 0.4, 4)
    assert (actor(obs).value.bincount() / MANY).tolist() == expected
    assert (actor.act(obs) == 1).all()
    recurrent = RecurrentEpsilonGreedy(CountingEcho(), 0.4, 4)
    action, state = recurrent(obs, recurrent.initial_state(MANY))
    assert (action.value.bincount() / MANY).tolist() == expected
    value, state = recurrent.act(obs, state)
    assert (value.unique().tolist(), state.value.unique().tolist()) == ([0], [2])


def test_random_actions_cover_the_space():
    parts = {
        "index": spaces.Discrete(3, start=-1),
        "bits": spaces.MultiBinary(3),
        "pair": spaces.MultiDiscrete([2, 4]),
        "whole": spaces.Box(-2, 1, (1,), np.int32),
        "real": spaces.Box(np.float32([-1, 5]), np.float32([0, 9])),
    }
    value = RandomActor(spaces.Dict(parts))(torch.zeros(MANY)).value
    ranges = {
        "index": (0, 2),
        "bits": ([0] * 3, [1] * 3),
        "pair": ([0, 0], [1, 3]),
        "whole": ([-2], [1]),
    }
    for key, (low, high) in ranges.items():
        assert (value[key].amin(0).tolist(), value[key].amax(0).tolist()) == (low, high)
    assert value.real.mean(0).tolist() == pytest.approx([-0.5, 7], abs=0.05)


def test_a_random_actor_passes_act_through_and_is_built_without_randomness():
    before = torch.get_rng_state()
    actor = RandomActor(spaces.Discrete(2), Echo())
    assert actor.act(torch.zeros(2)).tolist() == [1, 1]
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GaussianNoise(Echo(), -1), "sigma"),
        (lambda: GaussianNoise(Echo(), 1)(torch.zeros(2).long()), "use EpsilonGreedy"),
        (lambda: EpsilonGreedy(Echo(), 4, 2), "epsilon"),
        (lambda: EpsilonGreedy(Echo(), 0.1, 2)(torch.zeros(2)), "argmax"),
        (lambda: EpsilonGreedy(CountingEcho(), 0.1, 2), "RecurrentEpsilonGreedy"),
        (lambda: RandomActor(spaces.Box(-np.inf, np.inf, (1,))), "unbounded"),
        (lambda: RandomActor(4), "env.action_space"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_each_copy_can_have_an_epsilon_of_its_own():
    torch.manual_seed(0)
    actor = EpsilonGreedy(lambda obs: Action(torch.zeros(3, 2000, dtype=torch.long)), 1, 1000)
    actor.epsilon = torch.tensor([0, 0.3, 1])
    shares = (actor(torch.zeros(3)).value != 0).float().mean(1)
    assert shares.tolist() == pytest.approx([0, 0.3, 1], abs=0.04)


def test_a_multi_discrete_space_may_also_have_an_n():
    space = spaces.MultiDiscrete([4, 4])
    space.n = 4
    assert RandomActor(space)(torch.zeros(100)).value.unique().tolist() == [0, 1, 2, 3]

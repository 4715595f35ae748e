"""What should not count stays out of results and gradients, and actions stay in their box."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import inf, nan, nn, tensor
from torch.distributions import Categorical, kl_divergence
from torch.testing import assert_close

from rl_mind.actors import GaussianNoise, RandomActor
from rl_mind.core import Action, Actor
from rl_mind.nn import (
    ActionScaler,
    MaskedCategorical,
    RunningNormalizer,
    TanhGaussian,
    soft_update,
    unroll,
    zero_state,
)
from rl_mind.returns import discounted_returns, gae

MASK = tensor([True, False, True, True])
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_the_gradient_of_a_masked_kl():
    logits = tensor([0.5, 1, 2, -1], requires_grad=True)
    other = MaskedCategorical(tensor([0.0, 3, 1, 0]), MASK)
    kl_divergence(MaskedCategorical(logits, MASK), other).backward()
    assert_close(logits.grad, tensor([-0.0586, 0, 0.1303, -0.0717]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("hidden", [1.0, inf, -inf, nan])
@pytest.mark.parametrize(
    "measure",
    [
        lambda p, q: 1.5 * p.entropy(),
        lambda p, q: -100 * p.expand((2,)).entropy().sum(),
        lambda p, q: 3 * kl_divergence(p, q),
        lambda p, q: kl_divergence(q, p.expand((2,))).sum(),
        lambda p, q: p.log_prob(tensor(0)),
    ],
)
def test_a_masked_distribution_is_that_of_its_allowed_actions(measure, hidden, dtype):
    logits = tensor([[0.5, hidden, 2, -1], [0, hidden, 1, 0]], dtype=dtype, requires_grad=True)
    got = measure(*(MaskedCategorical(row, MASK) for row in logits))
    expected = measure(*(Categorical(logits=row[MASK]) for row in logits))
    assert_close(got, expected)
    assert_close(torch.autograd.grad(got, logits), torch.autograd.grad(expected, logits))


def test_kl_with_a_plain_categorical_is_infinite_only_where_it_must_be():
    logits = tensor([[0.5, 1, 2, -1], [0, 3, 1, 0]], requires_grad=True)
    masked, plain = MaskedCategorical(logits[0], MASK), Categorical(logits=logits[1])
    allowed = logits[0, MASK].log_softmax(0)
    expected = (allowed.exp() * (allowed - plain.logits[MASK])).sum()
    got = kl_divergence(masked, plain)
    assert_close(got, expected)
    gradients = (torch.autograd.grad(x, logits, retain_graph=True) for x in (got, expected))
    assert_close(*gradients)
    assert kl_divergence(plain, masked) == inf
    assert torch.autograd.grad(kl_divergence(plain, masked), logits)[0].isfinite().all()
    assert kl_divergence(masked, Categorical(tensor([0, 0.5, 0.25, 0.25]))) == inf
    assert kl_divergence(Categorical(tensor([0.5, 0, 0.25, 0.25])), masked).isfinite()


def test_an_allowed_action_whose_probability_underflows_keeps_kl_finite():
    p, q = (MaskedCategorical(tensor([x, 0, 0, 0]).half(), MASK) for x in (0.0, -30))
    assert kl_divergence(p, q).item() == pytest.approx(10 - np.log(1.5), abs=0.05)


@pytest.mark.parametrize("bad", [inf, -inf, nan])
@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_a_later_episode_does_not_reach_an_earlier_one(bad, flag):
    reward = tensor([1, 1, bad, 1], requires_grad=True)
    flags = dict.fromkeys(["terminated", "truncated"], torch.zeros(4))
    flags[flag], zeros = tensor([0, 1, 0, 0]), torch.zeros(4)
    for got in (
        discounted_returns(reward, 0.9, **flags),
        gae(reward, zeros, zeros, gamma=0.9, lam=1, **flags),
    ):
        assert_close(got, tensor([1.9, 1, bad, 1]), equal_nan=True)
        (gradient,) = torch.autograd.grad(got, reward, tensor([bad, 0, 1, 0]))
        assert_close(gradient[2:], tensor([1, 0.9]))


@pytest.mark.parametrize("bad", [inf, nan])
def test_a_discount_of_zero_leaves_out_what_follows(bad):
    reward, no = tensor([1, bad, 2]), torch.zeros(3)
    later = torch.full((3,), bad, requires_grad=True)
    for got in (
        discounted_returns(reward, 0, next_value=later),
        gae(reward, no, later, no, no, gamma=0, lam=0.9),
        gae(reward, no, later, torch.ones(3), no, gamma=0.9, lam=0.9),
    ):
        assert_close(got, reward, equal_nan=True)
        assert torch.autograd.grad(got.square().sum(), later)[0].tolist() == [0, 0, 0]
    assert_close(gae(reward, no, no, no, no, gamma=0.9, lam=0), reward, equal_nan=True)


def random_box():
    generator = np.random.default_rng(0)
    low = np.append(generator.normal(size=200), [0.2, 1e-10])
    high = np.append(low[:-2] + generator.uniform(0.1, 3, 200), [0.8, 1])
    return spaces.Box(low, high, dtype=np.float64)


def assert_inside(actions, low, high):
    exact = actions.detach().double().numpy()
    assert (exact >= low).all() and (exact <= high).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("form", ["arrays", "tensors", "numbers"])
def test_a_saturated_tanh_gaussian_stays_in_its_box(form, dtype):
    box = random_box()
    low, high = (0.2, 0.8) if form == "numbers" else (box.low, box.high)
    if form == "tensors":
        low, high = tensor(low).to(dtype), tensor(high).to(dtype)
    mean = tensor([[-30.0], [30]], dtype=dtype).expand(2, len(box.low))
    policy = TanhGaussian(mean, torch.zeros_like(mean), low, high)
    if form == "tensors":
        low, high = low.double().numpy(), high.double().numpy()
    for actions in (policy.mode, policy.rsample(), policy.rsample_with_log_prob()[0]):
        assert_inside(actions, low, high)


def test_inside_its_box_a_tanh_gaussian_keeps_its_bits():
    mean = torch.randn(100, 1, requires_grad=True)
    got = TanhGaussian(mean, torch.zeros(1), 0.2, 0.8).mode
    expected = mean.tanh() * ((0.8 - 0.2) / 2) + 0.5
    assert torch.equal(got, expected)
    assert torch.equal(*(torch.autograd.grad(x.sum(), mean)[0] for x in (got, expected)))


@pytest.mark.parametrize("dtype", FLOATS)
def test_scaled_actions_stay_in_the_box(dtype):
    box = random_box()
    scaler = ActionScaler(box)
    ends = tensor([[-1.0], [1]], dtype=dtype, requires_grad=True)
    assert_inside(scaler(ends), box.low, box.high)
    assert_inside(torch.stack([scaler.low, scaler.high]), box.low, box.high)
    (gradient,) = torch.autograd.grad(scaler(ends)[:, -2].sum(), ends)
    assert gradient.flatten().tolist() == pytest.approx([0.3, 0.3], abs=0.01)
    assert (scaler(2 * ends[1]) > scaler.high).all()


class Echo(Actor[Action]):
    def forward(self, obs):
        return Action(obs)


@pytest.mark.parametrize("dtype", FLOATS)
def test_noisy_actions_stay_in_the_box(dtype):
    box = random_box()
    obs = torch.zeros(20, len(box.low), dtype=dtype)
    for low, high in ((box.low, box.high), (0.2, 0.8), (0.7, [0.8])):
        assert_inside(GaussianNoise(Echo(), 100, low=low, high=high)(obs).value, low, high)


@pytest.mark.parametrize(
    "box",
    [
        spaces.Box(1000.2, 1000.2003, (2,), np.float64),
        spaces.Box(-3e38, 3e38, (2,)),
        spaces.Box(-1e300, 1e300, (2,), np.float64),
        spaces.Box(0, 2**63 - 1, (2,), np.int64),
        spaces.Box(-(2**63), 2**63 - 1, (2,), np.int64),
    ],
)
def test_random_actions_stay_in_the_box(box):
    actions = RandomActor(box)(torch.zeros(500)).value
    assert_inside(actions, box.low, box.high)
    assert len(actions.unique()) > 2


@pytest.mark.parametrize("kind", [nn.GRU, nn.GRUCell, nn.LSTM, nn.LSTMCell])
def test_a_cleared_state_carries_neither_numbers_nor_gradients(kind):
    rnn = kind(2, 3)
    clean = zero_state(rnn, 1)
    spoilt = clean.map(lambda x: x + nan)
    run = partial(unroll, rnn, done=tensor([[1], [0], [0]]))
    inputs = torch.randn(3, 1, 2, requires_grad=True)
    later = run(inputs, clean)[0][1:]
    assert torch.equal(run(inputs, spoilt)[0][1:], later)
    assert not torch.autograd.grad(later.sum(), inputs)[0][0].any()


def test_the_normalizer_never_keeps_an_overflow():
    normalizer = RunningNormalizer(1)
    normalizer.update(torch.full((2, 1), 1e200, dtype=torch.float64))
    with pytest.raises(ValueError, match="overflows"):
        normalizer.update(torch.zeros(2, 1))
    assert (normalizer.count, normalizer.mean, normalizer.var) == (2, 1e200, 0)


@pytest.mark.parametrize(("tau", "spoilt"), [(0, "source"), (1, "target")])
def test_a_network_with_no_weight_in_a_soft_update_does_not_count(tau, spoilt):
    networks = {"source": nn.Linear(2, 2), "target": nn.Linear(2, 2)}
    expected = copy.deepcopy(networks["target" if spoilt == "source" else "source"])
    nn.init.constant_(networks[spoilt].weight, nan)
    soft_update(**networks, tau=tau)
    assert torch.equal(networks["target"].weight, expected.weight)

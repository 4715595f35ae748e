"""A stacked module does what its members would do alone, and gives them back."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Independent, Normal
from torch.nn.utils import parametrizations
from torch.testing import assert_close

from rl_mind.core import Actor, StochasticAction
from rl_mind.nn import (
    EnsembleMLP,
    RunningNormalizer,
    TanhGaussian,
    build_mlp,
    orthogonal_init,
    rnn_step,
    soft_update,
    zero_state,
)
from rl_mind.stacking import Stack

SEEDS = (4, 0, 9)
S = len(SEEDS)


class Gaussian(Actor[StochasticAction]):
    def __init__(self):
        super().__init__()
        self.net, self.log_std = build_mlp([4, 5, 2]), nn.Parameter(torch.randn(2))

    def distribution(self, obs):
        return Independent(Normal(self.net(obs), self.log_std.exp()), 1)

    def forward(self, obs):
        action = self.distribution(obs).sample()
        return StochasticAction(action, self.distribution(obs).log_prob(action))

    def squashed(self, obs):
        return TanhGaussian(self.net(obs), self.log_std)

    def penalty(self, obs):
        return self.net(obs).square().mean()

    def entropy(self):
        return self.log_std.sum()

    def judged(self, obs, critic):
        return critic(obs)

    def reparametrized(self, obs):
        return self.distribution(obs).rsample() - self.net(obs)

    def as_number(self, obs):
        return self.net(obs).sum().item()


class Separate(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.heads = nn.Linear(4, 4), nn.ModuleList([nn.Linear(4, 1, bias=False)])
        self.again, self.norm = self.first, nn.LayerNorm(4, bias=False)
        self.register_buffer("scale", torch.tensor(2.0), persistent=False)

    def forward(self, obs):
        return self.scale * self.heads[0](self.norm(self.again(self.first(obs).relu())))


class Projected(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("basis", torch.tensor(np.random.rand(4, 4)).float(), False)  # noqa: NPY002
        self.gains = nn.ParameterList([torch.randn(4)])

    def forward(self, obs):
        return obs @ self.basis * self.gains[0]


class Averaging(nn.Linear):
    def __init__(self):
        super().__init__(4, 2)
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, obs):
        self.mean, self.count = self.mean + obs.mean(0), self.count + len(obs)
        return super().forward(obs - self.mean)


def cnn():
    layers = nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.PReLU(), nn.Flatten(), nn.Linear(12, 2)
    return nn.Sequential(*layers)


def attention():
    return nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, batch_first=True)


VECTORS, ROLLOUT = (2 * S, 4), (S, 2 * S, 4)
# How to build it, its input's shape, and the dimensions of the rows going in and coming out.
CASES = {
    "linear": (lambda: nn.Linear(4, 3), VECTORS, 0, 0),
    "mlp": (lambda: orthogonal_init(build_mlp([4, 8, 1], layer_norm=True)), ROLLOUT, 1, 1),
    "softmax": (lambda: build_mlp([4, 8, 3], output_activation=nn.Softmax(1)), VECTORS, 0, 0),
    "ensemble": (lambda: EnsembleMLP([4, 8, 2], 2, layer_norm=True), ROLLOUT, 1, 2),
    "prelu": (lambda: build_mlp([4, 8, 1], nn.PReLU()), ROLLOUT, 1, 1),
    "assigned buffers": (Averaging, VECTORS, 0, 0),
    "separate": (Separate, ROLLOUT, 1, 1),
    "own tensors": (Projected, ROLLOUT, 1, 1),
    "parametrized": (lambda: parametrizations.weight_norm(nn.Linear(4, 3)), ROLLOUT, 1, 1),
    "cnn": (cnn, (2 * S, 2, 4, 4), 0, 0),
    "attention": (attention, (2 * S, S, 4), 0, 0),
    "gru cell": (lambda: nn.GRUCell(4, 3), VECTORS, 0, 0),
}


def alone(build, seed):
    return Stack([seed]).module(build)


def own(tensor, member, dim=0):
    return tensor.index_select(dim, torch.arange(member, tensor.shape[dim], S))


@pytest.mark.parametrize("case", CASES)
def test_members_start_compute_and_learn_as_they_would_alone(case):
    build, shape, dim, out_dim = CASES[case]
    stack = Stack(SEEDS)
    stacked, plain = stack.module(build), [alone(build, seed) for seed in SEEDS]
    for member, expected in zip(stack.members(stacked), plain, strict=True):
        assert [type(x).__name__ for x in member.modules()] == [
            type(x).__name__ for x in expected.modules()
        ]
        assert_close(member.state_dict(), expected.state_dict(), rtol=0, atol=0)

    inputs = torch.randn(shape)
    outputs = stacked(inputs)
    stack.backward(outputs.sin().mean())
    norms = stack.clip_grad_norm_(stacked.parameters(), 0.3)
    torch.optim.SGD(stacked.parameters(), 0.5).step()
    for index, (member, expected) in enumerate(zip(stack.members(stacked), plain, strict=True)):
        result = expected(own(inputs, index, dim))
        assert_close(own(outputs, index, out_dim), result)
        result.sin().mean().backward()
        assert_close(norms[index], nn.utils.clip_grad_norm_(expected.parameters(), 0.3))
        torch.optim.SGD(expected.parameters(), 0.5).step()
        assert_close(member.state_dict(), expected.state_dict())
        assert_close(member.eval()(own(inputs, 0, dim)), expected.eval()(own(inputs, 0, dim)))


@pytest.mark.parametrize("case", ["mlp", "ensemble", "cnn", "own tensors"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_target_network(case, duplicate):
    build, shape, *_ = CASES[case]
    stack = Stack(SEEDS)
    source, inputs = stack.module(build).eval(), torch.randn(shape)
    target, before = duplicate(source), source(inputs)
    with torch.no_grad():
        for weight in source.parameters():
            weight.add_(1)
    assert torch.equal(target(inputs), before) and not torch.equal(source(inputs), before)
    soft_update(source, target, 1)
    assert torch.equal(target(inputs), source(inputs))


def test_a_second_module_continues_each_members_own_numbers():
    stack = Stack(SEEDS)
    stack.module(nn.Linear, 2, 2)
    second = stack.members(stack.module(nn.Linear, 2, 2))
    for seed, member in zip(SEEDS, second, strict=True):
        torch.manual_seed(seed)
        nn.Linear(2, 2)
        assert torch.equal(member.weight, nn.Linear(2, 2).weight)


def test_a_module_built_during_training_follows_the_global_generator():
    def rebuilt(stack):
        torch.manual_seed(5)  # As loading a checkpoint does.
        return stack.module(nn.Linear, 2, 2).weight

    unbroken = Stack(SEEDS)
    torch.rand(3)
    unbroken.module(nn.Linear, 2, 2)
    weight = rebuilt(unbroken)
    assert torch.equal(rebuilt(Stack(SEEDS)), weight) and len(weight.unique()) == 4 * S


def test_a_policy_with_a_weight_of_its_own_keeps_its_methods():
    stack, obs = Stack(SEEDS), torch.randn(ROLLOUT)
    policy = stack.module(Gaussian)
    action, distribution = policy(obs), policy.distribution(obs)
    assert isinstance(policy, Gaussian) and distribution.batch_shape == (S, 2 * S)
    assert distribution.sample().shape == policy.act(obs).shape == (S, 2 * S, 2)
    assert_close(distribution.log_prob(action.value), action.log_prob)
    noise = (action.value - distribution.mean) / distribution.stddev
    assert len(noise.round(decimals=4).unique()) == noise.numel()
    noise = policy.reparametrized(obs.repeat(200, 1, 1)).view(-1, S, 2) / policy.log_std.exp()
    assert_close(noise.flatten(1).T.cov(), torch.eye(2 * S), atol=0.15, rtol=0)
    for index, member in enumerate(stack.members(policy)):
        expected = member.distribution(own(obs, index, 1))
        assert_close(own(distribution.entropy(), index, 1), expected.entropy())
        assert_close(own(policy.net(obs), index, 1), expected.mean)


def test_embeddings_cells_and_slices():
    stack, ids = Stack(SEEDS), torch.randint(5, (S, 2 * S))
    table, cell = stack.module(nn.Embedding, 5, 4), stack.module(nn.GRUCell, 4, 3)
    net = stack.module(build_mlp, [4, 6, 2])
    output, _ = rnn_step(cell, table(ids[0]), zero_state(cell, 2 * S))
    for index, (one_table, one_cell, one_net) in enumerate(
        zip(*map(stack.members, (table, cell, net)), strict=True)
    ):
        assert_close(own(table(ids), index, 1), one_table(own(ids, index, 1)))
        assert_close(own(output, index), one_cell(one_table(own(ids[0], index))))
        assert_close(own(net[:-1](table(ids[0])), index), one_net[:-1](own(table(ids[0]), index)))


def test_networks_may_share_a_stacked_encoder():
    stack, obs = Stack(SEEDS), torch.randn(VECTORS)
    for build in (lambda: build_mlp([4, 4]), lambda: EnsembleMLP([4, 4], 2), Projected):
        encoder = stack.module(build)
        net = stack.module(lambda shared: nn.Sequential(shared, nn.Linear(4, 1)), encoder)
        assert net[0] is encoder
        assert_close(own(net(obs), 1, -2), stack.members(net)[1](own(obs, 1)))


@pytest.mark.parametrize("shape", [(), (3,), (2, 2)])
def test_each_member_has_its_own_statistics(shape):
    stack, plain = Stack(SEEDS), [RunningNormalizer(shape) for _ in SEEDS]
    stacked = stack.module(RunningNormalizer, shape)
    for _ in range(2):
        inputs = torch.randn(5, 2 * S, *shape)
        stacked.update(inputs)
        for index, member in enumerate(stack.members(stacked)):
            plain[index].update(own(inputs, index, 1))
            assert_close(member.state_dict(), plain[index].state_dict())
            assert_close(own(stacked(inputs), index, 1), plain[index](own(inputs, index, 1)))


def tied():
    net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    net[1].weight = net[0].weight
    return net


def with_attribute():
    layer = nn.Linear(2, 2)
    layer.noise = torch.rand(2)
    return layer


OUTSIDE = nn.Linear(2, 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.LSTM(2, 2), "LSTM: torch.vmap cannot run it. Use nn.GRUCell"),
        (lambda: nn.LSTMCell(2, 2), "Use nn.GRUCell"),
        (lambda: nn.LazyLinear(2), "no shape yet"),
        (lambda: nn.utils.spectral_norm(nn.Linear(2, 2)), "it has hooks"),
        (lambda: nn.MultiheadAttention(2, 1), "batch_first=True"),
        (lambda: nn.Linear(2, int(torch.randint(1, 999, ()))), "layers differ between seeds"),
        (lambda: nn.Sequential(OUTSIDE), "all members would train this one copy"),
        (tied, "another layer has its weight too"),
        (with_attribute, "its noise differs between seeds. Use register_buffer"),
        (OUTSIDE, "takes a function that builds"),
        (lambda: 3, "must return an nn.Module"),
    ],
)
def test_what_cannot_be_stacked_is_refused(build, message):
    with pytest.raises(TypeError, match=message):
        Stack(SEEDS).module(build)
    assert type(OUTSIDE) is nn.Linear and OUTSIDE.weight.shape == (2, 2)


def test_calls_that_would_mix_members_are_refused():
    stack, obs = Stack(SEEDS), torch.randn(VECTORS)
    policy = stack.module(Gaussian)
    for module in (policy, stack.module(build_mlp, [4, 2]), stack.module(RunningNormalizer, 4)):
        for rows in (obs[:4], obs[0]):
            with pytest.raises(ValueError, match="as many rows from each member"):
                module(rows)
    with pytest.raises(ValueError, match=r"Gaussian\.penalty must return a row for each row"):
        policy.penalty(obs)
    with pytest.raises(TypeError, match="not a TanhGaussian"):
        policy.squashed(obs)
    with pytest.raises(RuntimeError, match=r"A stack runs Gaussian\.as_number through"):
        policy.as_number(obs)
    with pytest.raises(ValueError, match=r"Gaussian\.entropy has no rows"):
        policy.entropy()
    for critic in (stack.module(nn.Linear, 4, 1), stack.module(Projected)):
        with pytest.raises(TypeError, match="cannot call another"):
            policy.judged(obs.repeat(S, 1), critic)
    with pytest.raises(TypeError, match="Call it inside the function"):
        stack.module(Separate).apply(print)
    with pytest.raises(ValueError, match="does not hold a stack of 3"):
        stack.members(OUTSIDE)
    assert policy.act(obs).shape == (2 * S, 2)

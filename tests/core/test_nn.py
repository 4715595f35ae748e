import copy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import distributions, nn
from torch.testing import assert_close

from rl_mind.nn import (
    ActionScaler,
    EnsembleMLP,
    MaskedCategorical,
    RunningNormalizer,
    TanhGaussian,
    build_mlp,
    orthogonal_init,
    rnn_step,
    soft_update,
    unroll,
    zero_state,
)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_mlp_layers_and_their_independence():
    activation = nn.PReLU()
    mlp = build_mlp([4, 8, 8, 2], activation, nn.Tanh(), layer_norm=True)
    hidden = [nn.Linear, nn.LayerNorm, nn.PReLU]
    assert [type(layer) for layer in mlp] == [*hidden, *hidden, nn.Linear, nn.Tanh]
    assert len({id(layer.weight) for layer in (activation, mlp[2], mlp[5])}) == 3
    assert build_mlp([1, 1, 1])[1] is not build_mlp([1, 1, 1])[1]


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("sizes", [[4, 8, 2], [4, 8, 1]])
def test_an_ensemble_equals_its_members_run_one_by_one(layer_norm, sizes):
    ensemble, inputs = EnsembleMLP(sizes, 3, layer_norm=layer_norm), torch.randn(5, 6, 4)
    for weight in ensemble.parameters():
        nn.init.normal_(weight)
    for member, outputs in enumerate(ensemble(inputs)):
        mlp = build_mlp(sizes, layer_norm=layer_norm)
        for own, shared in zip(mlp.parameters(), ensemble.parameters(), strict=True):
            own.data = shared[member].T.reshape(own.shape)
        assert_close(outputs, mlp(inputs))


def named(names):
    return nn.ModuleDict({name: nn.Linear(1, 1) for name in names})


def with_batch_norm():
    network = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    network.register_buffer("bound", torch.tensor([0.1, -torch.inf]))
    network(torch.randn(8, 2))
    return network


@pytest.mark.parametrize("tau", [0, 0.005, 1])
def test_soft_update_moves_weights_and_statistics(tau):
    source, target = with_batch_norm(), with_batch_norm()
    source(torch.randn(8, 2))
    old, new = copy.deepcopy(target.state_dict()), source.state_dict()
    soft_update(source, target, tau)
    for name in ("0.weight", "1.running_mean", "1.running_var"):
        assert torch.equal(
            target.state_dict()[name], (old[name] * (1 - tau)).add(new[name], alpha=tau)
        )
    assert target[1].num_batches_tracked == (2 if tau else 1)
    assert torch.equal(target.bound, source.bound)


def test_soft_update_reads_no_values():
    source, target = (with_batch_norm().to("meta") for _ in range(2))
    soft_update(source, target, 0.5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_soft_update_moves_a_tied_weight_once(dtype):
    source, target = (build_mlp([30, 30, 30]).to(dtype) for _ in range(2))
    for network in (source, target):
        network[2].weight = network[0].weight
    expected = (target[0].weight * 0.995).add(source[0].weight, alpha=0.005)
    soft_update(source, target, 0.005)
    assert torch.equal(target[0].weight, expected)


def test_soft_update_warns_at_the_callers_line_if_all_weights_are_shared():
    network = nn.Linear(2, 1)
    with pytest.warns(UserWarning, match="share all their weights.*deepcopy") as caught:
        soft_update(network, network, 0.5)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_soft_update_leaves_a_shared_layer_alone():
    shared = nn.Linear(2, 2)
    before = shared.weight.clone()
    soft_update(nn.Sequential(shared, nn.Linear(2, 1)), nn.Sequential(shared, nn.Linear(2, 1)), 0.5)
    assert torch.equal(shared.weight, before)


@pytest.mark.parametrize("sizes", [[2, 3], [2, 3, 1], [2, 3, 3, 3]])
def test_soft_update_refuses_another_architecture_whole(sizes):
    target = build_mlp([2, 3, 3])
    before = copy.deepcopy(target.state_dict())
    with pytest.raises(ValueError, match="same architecture"):
        soft_update(build_mlp(sizes), target, 0.5)
    assert_close(target.state_dict(), before, rtol=0, atol=0)


def test_the_normalizer_matches_the_statistics_of_all_its_data():
    data, normalizer = torch.randn(60, 3) * 5 + 1e4, RunningNormalizer(3, clip=None)
    for piece in (data[:1], data[:0], data[1:20], data[20:].reshape(8, 5, 3)):
        normalizer.update(piece)
    with pytest.raises(ValueError, match="NaN"):
        normalizer.update(torch.full((1, 3), torch.nan))
    twin = RunningNormalizer([3], clip=1)
    twin.load_state_dict(normalizer.state_dict())
    var, mean = torch.var_mean(data.double(), 0, correction=0)
    expected = ((data - mean) / var.sqrt()).float()
    assert_close(normalizer(data), expected)
    assert_close(twin(data), expected.clamp(-1, 1))
    assert normalizer.count == 60


def test_tanh_gaussian_matches_torchs_transformed_normal():
    mean, log_std = (
        torch.randn(50, 2).double().requires_grad_(),
        torch.tensor([-1.0, -0.5]).double(),
    )
    low, high = torch.tensor([-2.0, 0]).double(), torch.tensor([2.0, 1]).double()
    squash = [
        distributions.TanhTransform(),
        distributions.AffineTransform((high + low) / 2, (high - low) / 2),
    ]
    reference = distributions.TransformedDistribution(
        distributions.Normal(mean, log_std.exp()), squash
    )
    policy = TanhGaussian(mean, log_std, low, high)
    action, log_prob = policy.rsample_with_log_prob()
    assert_close(log_prob, reference.log_prob(action).sum(-1))
    assert_close(policy.log_prob(action), log_prob)
    assert_close(policy.mode, squash[1](mean.tanh()))
    assert policy.rsample().requires_grad
    assert_close(TanhGaussian(mean, log_std, low.numpy(), high.numpy()).mode, policy.mode)


def test_tanh_gaussian_stays_finite_at_its_bounds():
    policy = TanhGaussian(torch.tensor([[50.0], [-50]]), torch.zeros(1))
    action, log_prob = policy.rsample_with_log_prob()
    assert action.tolist() == [[1], [-1]]
    assert torch.cat([log_prob, policy.log_prob(action)]).isfinite().all()


def test_masked_actions_have_no_probability_and_no_gradient():
    logits = torch.tensor([[0.0, 9, 0]], requires_grad=True)
    policy = MaskedCategorical(logits, torch.tensor([[True, False, True]]))
    assert policy.sample((500,)).unique().tolist() == [0, 2]
    assert_close(policy.entropy(), torch.tensor([2.0]).log())
    (policy.entropy() + policy.log_prob(torch.tensor([0]))).backward()
    assert_close(logits.grad, torch.tensor([[0.5, 0, -0.5]]))


@pytest.mark.parametrize(
    "make",
    [
        nn.GRUCell,
        nn.LSTMCell,
        nn.GRU,
        partial(nn.GRU, num_layers=2, batch_first=True),
        nn.LSTM,
        partial(nn.LSTM, num_layers=2),
    ],
)
@pytest.mark.parametrize("end_rate", [0, 0.3, 1])
def test_unroll_equals_stepping_each_copy_alone(make, end_rate):
    rnn, inputs, done = make(3, 5), torch.randn(9, 4, 3), torch.rand(9, 4) < end_rate
    start = zero_state(rnn, 4).map(torch.randn_like)
    outputs, last = unroll(rnn, inputs, start, done)
    expected = torch.zeros_like(outputs)
    for row in range(4):
        state = start[row : row + 1]
        for time in range(9):
            expected[time, row], state = rnn_step(rnn, inputs[time, row, None], state)
            if done[time, row]:
                state = zero_state(rnn, 1)
        assert_close(vars(last[row : row + 1]), vars(state))
    assert_close(outputs, expected)
    gradients = [torch.autograd.grad(x.sum(), list(rnn.parameters())) for x in (outputs, expected)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: soft_update(named("xy"), named("yx"), 0.5), "different orders"),
        (lambda: build_mlp([4]), "input and an output"),
        (lambda: build_mlp([4, 0, 2]), r"sizes\[1\]"),
        (lambda: build_mlp([4, 4, 2], nn.Tanh), r"nn\.Tanh\(\)"),
        (lambda: soft_update(nn.ReLU(), nn.ReLU(), 2), "tau"),
        (lambda: RunningNormalizer(3)(torch.ones(3, 1)), r"end in shape \(3,\)"),
        (lambda: TanhGaussian(torch.ones(1), torch.ones(1), 1, -1), "low < high"),
        (lambda: unroll(nn.GRU(1, 1), torch.ones(2, 3, 1), None, torch.ones(3, 2)), "done must be"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_the_scaler_maps_to_the_bounds_and_back_wherever_it_is_moved():
    scaler = ActionScaler(SimpleNamespace(low=np.array([-2, 10.0]), high=np.array([2, 20.0])))
    unit = torch.tensor([[-1, -1], [0.5, 0], [1, 1]])
    assert scaler(unit).tolist() == [[-2, 10], [1, 15], [2, 20]]
    assert torch.equal(scaler.unscale(scaler(unit)), unit)
    assert scaler.double()(unit.double()).dtype == torch.float64
    assert scaler.to("meta").low.is_meta and not scaler.state_dict()
    fixed = ActionScaler(SimpleNamespace(low=[3.0], high=[3.0]))
    assert fixed(fixed.unscale(torch.tensor([3.0]))).item() == 3


@pytest.mark.parametrize(
    "space",
    [
        SimpleNamespace(n=2),
        SimpleNamespace(low=[0], high=[np.inf]),
        SimpleNamespace(low=[2], high=[1]),
    ],
)
def test_the_scaler_needs_finite_bounds(space):
    with pytest.raises((TypeError, ValueError), match="bounds"):
        ActionScaler(space)


def test_orthogonal_weights_have_their_gain_and_the_last_its_own():
    net = orthogonal_init(build_mlp([5, 4, 3, 2], layer_norm=True), output_gain=0.01)
    layers = [layer for layer in net if isinstance(layer, torch.nn.Linear)]
    for layer, square in zip(layers, (2, 2, 1e-4), strict=True):
        identity = layer.weight @ layer.weight.T / square
        torch.testing.assert_close(identity, torch.eye(layer.out_features))
        assert not layer.bias.any()
    with pytest.raises(ValueError, match=r"no nn\.Linear"):
        orthogonal_init(torch.nn.GRU(2, 2))

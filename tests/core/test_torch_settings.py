"""The blocks under torch's global settings and compilers, and on other devices' generators."""

import contextlib
import copy
import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.distributions import kl_divergence
from torch.testing import assert_close

from rl_mind import nn as blocks
from rl_mind._shared_core import generators_preserved, named_tensors, reseed_generators
from rl_mind.actors import EpsilonGreedy, GaussianNoise, RandomActor
from rl_mind.checkpoint import load, save
from rl_mind.core import Action, Actor
from rl_mind.core._generators import generator_states, restore_generators
from rl_mind.returns import discounted_returns, gae

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")

BOX = spaces.Box(0.2, 0.8, (3,), np.float64)
SPACES = spaces.Tuple(
    [BOX, spaces.Discrete(3), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]
)


class Policy(Actor[Action]):
    def __init__(self, net, discrete=False):
        super().__init__()
        self.net, self.discrete = net, discrete

    def forward(self, obs):
        return Action(self.net(obs).argmax(-1) if self.discrete else self.net(obs))


def run_every_block(setting):
    """Modules and inputs are made on the CPU, and then used under `setting`."""
    torch.manual_seed(0)
    obs, flags = torch.randn(4, 3), torch.tensor([False, True, False, False])
    mask, pixels = torch.tensor([True, False, True]).expand(4, 3), torch.ones(4, 3).byte()
    net, ensemble = blocks.build_mlp([3, 3]), blocks.EnsembleMLP([3, 8, 1], 2, layer_norm=True)
    scaler, normalizer = blocks.ActionScaler(BOX), blocks.RunningNormalizer(3)
    rnns = [kind(3, 5) for kind in (nn.GRU, nn.GRUCell, nn.LSTM, nn.LSTMCell)]
    target = copy.deepcopy(net)
    with setting:
        out = blocks.orthogonal_init(net)(obs)
        blocks.soft_update(net, target, 0.5)
        normalizer.update(out)
        gaussian = blocks.TanhGaussian(out, out - 1, BOX.low, 0.8)
        masked, value = blocks.MaskedCategorical(out, mask), out[:, 0]
        results = [
            *(target(obs), ensemble(obs), normalizer(out), normalizer(pixels)),
            *(scaler(out.tanh()), scaler.unscale(out)),
            *(*gaussian.rsample_with_log_prob(), gaussian.log_prob(gaussian.mode)),
            *(masked.log_prob(masked.sample()), masked.entropy(), kl_divergence(masked, masked)),
            discounted_returns(pixels, 0.9),
            discounted_returns(obs[:, 0], 0.9, truncated=flags, next_value=value),
            gae(obs[:, 0], value, value, flags, flags, 0.9, 0.9),
            GaussianNoise(Policy(net), 0.1, low=0.2, high=BOX.high)(obs).value,
            EpsilonGreedy(Policy(net, discrete=True), 0.5, 3)(obs).value,
            *(part for _, part in named_tensors(RandomActor(SPACES)(obs))),
        ]
        for rnn in rnns:
            state = blocks.zero_state(rnn, 1)
            outputs, state = blocks.unroll(rnn, out[:, None], state, flags[:, None])
            results += [outputs, blocks.rnn_step(rnn, obs[:1], state)[0]]
    return results


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_default_device_changes_nothing_for_inputs_on_the_cpu():
    expected = run_every_block(contextlib.nullcontext())
    assert_close(run_every_block(torch.device("meta")), expected, atol=0, rtol=0)


def test_modules_are_built_on_the_default_device():
    with torch.device("meta"):
        modules = [blocks.ActionScaler(BOX), blocks.RunningNormalizer(3)]
        assert blocks.build_mlp([10**7, 10**7])[0].weight.is_meta
    assert all(buffer.is_meta for module in modules for buffer in module.buffers())


def test_a_float64_default_gives_float64_everywhere():
    with default_dtype(torch.float64):
        results = run_every_block(contextlib.nullcontext())
    assert {result.dtype for result in results} == {torch.float64, torch.int64}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_every_block_runs_under_autocast(dtype):
    with torch.backends.mkldnn.flags(enabled=False):  # Its half LSTM needs a recent processor.
        results = run_every_block(torch.autocast("cpu", dtype))
    assert all(result.isfinite().all() for result in results)


def _compiled(network):
    return torch.compile(network, backend="eager")


@pytest.mark.parametrize("convert", [torch.jit.script, _compiled])
@pytest.mark.parametrize("converted", [(0,), (1,), (0, 1)])
def test_soft_update_takes_scripted_and_compiled_networks(convert, converted):
    torch.manual_seed(0)
    pair = [nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)) for _ in range(2)]
    pair[0](torch.randn(5, 2))
    expected = copy.deepcopy(pair)
    blocks.soft_update(*expected, 0.25)
    pair = [convert(net) if place in converted else net for place, net in enumerate(pair)]
    blocks.soft_update(*pair, 0.25)
    assert_close(*([*net.state_dict().values()] for net in (pair[1], expected[1])))


def test_soft_update_sees_another_order_through_compile():
    source, target = (nn.ModuleDict({k: nn.Linear(2, 2) for k in keys}) for keys in ("ab", "ba"))
    with pytest.raises(ValueError, match="different orders"):
        blocks.soft_update(_compiled(source), target, 0.5)


def test_soft_update_blends_complex_weights():
    source, target = (nn.ParameterList([torch.tensor([x])]) for x in (4j, 0j))
    blocks.soft_update(source, target, 0.25)
    assert target[0].item() == 1j


@pytest.mark.parametrize(
    "convert", [torch.jit.script, _compiled, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_converted_scaler_gives_the_same_actions(convert):
    scaler, action = blocks.ActionScaler(BOX), torch.tensor([-1, 0.3, 1])
    assert torch.equal(convert(scaler)(action), scaler(action))


@pytest.fixture
def mps(monkeypatch):
    """A CPU generator in the place of Apple's."""
    generator = torch.Generator().manual_seed(0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "get_rng_state", generator.get_state)
    monkeypatch.setattr(torch.mps, "set_rng_state", generator.set_state)
    monkeypatch.setattr(torch.mps, "manual_seed", generator.manual_seed)
    return generator


def test_the_mps_generator_is_shielded_and_reseeded(mps):
    before = mps.get_state()
    with generators_preserved():
        reseed_generators(7)
        assert mps.initial_seed() == 7
    assert torch.equal(mps.get_state(), before)


def test_the_mps_generator_is_saved_and_its_checkpoint_loads_anywhere(mps, monkeypatch, tmp_path):
    net, path = nn.Linear(1, 1), tmp_path / "run.pt"
    save(path, net=net)
    expected = torch.rand(3, generator=mps)
    load(path, net=net)
    assert torch.equal(torch.rand(3, generator=mps), expected)
    monkeypatch.undo()
    other = nn.Linear(1, 1)
    load(path, net=other)
    assert torch.equal(other.weight, net.weight)


def test_states_without_an_mps_generator_leave_it_alone(mps):
    states = generator_states()
    del states["mps"]
    mps.manual_seed(5)
    restore_generators(states)
    assert mps.initial_seed() == 5

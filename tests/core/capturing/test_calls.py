"""What a captured function takes and returns, and how it lives among other tools."""

import copy
import functools
import gc
import pickle
import sys
import warnings
import weakref
from types import SimpleNamespace
from typing import NamedTuple

import cloudpickle
import numpy as np
import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from rl_mind import NotReplayedWarning, capture
from tests.core.capturing.world import Batch, counting

pytestmark = pytest.mark.filterwarnings("error::rl_mind.NotReplayedWarning")


class Pair(NamedTuple):
    first: torch.Tensor
    second: object


def recorded(function, *args):
    captured = capture(function)
    for _ in range(3):
        captured(*args)
    with counting(function) as calls:
        captured(*args)
    assert not calls
    return captured


def test_containers_go_in_and_come_out():
    def mix(pair, scales):
        batch = Batch(pair.first * scales["obs"], pair.second[0], pair.first.sum(-1))
        return Pair(pair.first.max(0), [batch, "text"])

    def given():
        return Pair(torch.randn(4, 2), [torch.randint(3, (4,))]), {"obs": torch.randn(2)}

    captured, arguments = recorded(mix, *given()), given()
    seen, expected = captured(*arguments), mix(*arguments)
    assert (type(seen), type(seen.first), seen.second[1]) == (Pair, type(expected.first), "text")
    assert torch.equal(seen.first.indices, expected.first.indices)
    assert torch.equal(seen.second[0].obs, expected.second[0].obs)
    assert seen.second[0].action is arguments[0].second[0]


def test_slices_and_shared_memory_are_told_apart():
    def shift(x, y):
        x[1:] += 1
        return x[2:] * y[:-2]

    captured = recorded(shift, torch.randn(5), torch.randn(5))
    for first, second in [(0, 9), (3, 12), (2, 2), (2, 3), (4, 2)] * 5:
        mine, eager = torch.arange(20.0), torch.arange(20.0)
        seen = captured(mine[first : first + 5], mine[second : second + 5])
        assert torch.equal(seen, shift(eager[first : first + 5], eager[second : second + 5]))
        assert torch.equal(mine, eager)


def test_an_argument_may_be_a_tensor_that_the_function_knows():
    special = torch.zeros(2)
    captured = recorded(lambda x: x + 1 if x is special else x - 1, torch.zeros(2))
    assert captured(special).tolist() == [1, 1]


def test_equal_numbers_of_another_kind_are_other_arguments():
    captured = recorded(lambda x, number: 1 / (x * number), torch.ones(1, dtype=torch.int64), 0.0)
    assert captured(torch.ones(1, dtype=torch.int64), -0.0) == -torch.inf


def test_a_loss_for_a_later_backward_keeps_its_graph():
    net = nn.Linear(2, 1)
    loss = capture(lambda x: net(x).sum())
    with pytest.warns(NotReplayedWarning, match="returns a tensor with a graph"):
        losses = [loss(torch.ones(2)) for _ in range(5)]
    losses[-1].backward()
    assert net.bias.grad == 1


def test_a_change_to_the_arguments_is_never_left_out():
    append, lists = capture(lambda x, seen: seen.append(x + 1)), [[] for _ in range(5)]
    with pytest.warns(NotReplayedWarning, match="changes its arguments"):
        list(map(append, torch.zeros(5), lists))
    assert lists == [[1]] * 5


@pytest.mark.parametrize("is_argument", [True, False])
def test_a_number_that_keeps_changing_is_named(is_argument):
    def scaled(x, rate=None):
        return x * (rate or clip)

    captured, results = capture(scaled), []
    with pytest.warns(NotReplayedWarning, match="keeps") as said:
        for clip in range(1, 1100):
            results.append(captured(torch.ones(()), clip if is_argument else None))
    assert results == list(range(1, 1100))
    assert len(said) == 1
    assert is_argument or "reads clip" in str(said[0].message)


def test_a_failed_check_raises_the_error_of_eager_torch():
    captured = recorded(lambda x: torch.distributions.Normal(0, x).sample(), torch.ones(2))
    with pytest.raises(ValueError, match="Expected parameter scale"):
        captured(-torch.ones(2))


def test_an_error_in_a_replay_names_the_line():
    def pick(x, index):
        return x.gather(0, index)

    captured = recorded(pick, torch.ones(2), torch.tensor([1]))
    with pytest.raises(RuntimeError, match="out of bounds") as caught:
        captured(torch.ones(2), torch.tensor([2]))
    assert f"line {pick.__code__.co_firstlineno + 1} of {__file__}" in caught.value.__notes__[0]


def test_a_graph_from_outside_knows_that_a_replay_changed_its_weight():
    weight = nn.Parameter(torch.ones(2))
    captured = recorded(lambda: weight.detach().mul_(2))
    loss = weight.square().sum()
    captured()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_mode_of_torch_sees_every_call():
    class Zeros(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return 0

    captured = recorded(lambda x: x + 1, x := torch.ones(2))
    with Zeros():
        assert captured(x) == 0


class Agent:
    def __init__(self):
        self.total = torch.zeros(())
        self.add_twice = capture(self._add_twice)

    @capture
    def add(self, x):
        self.total += x

    def _add_twice(self, x):
        self.add(x), self.add(x)


def test_each_object_and_each_copy_has_its_own_recording():
    agents = [Agent()]
    for _ in range(5):
        agents[0].add(torch.ones(())), agents[0].add_twice(torch.ones(()))
    agents.append(copy.deepcopy(agents[0]))
    for agent in [*agents, agents[1]] * 5:
        agent.add_twice(torch.ones(()))
    with counting(Agent._add_twice) as calls:
        agents[1].add_twice(torch.ones(()))
    assert [agent.total for agent in agents] == [25, 37]
    assert not calls


def test_a_recording_keeps_neither_its_object_nor_a_batch_alive():
    agent, batch = Agent(), torch.ones(())
    del agent.add_twice
    for _ in range(5):
        agent.add(batch)
    references = [weakref.ref(x) for x in (agent, agent.total, batch)]
    del agent, batch
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_an_object_that_refers_to_itself_is_freed_in_time():
    old, new = Agent(), Agent()
    reference = weakref.ref(old)
    for agent in [old] * 5 + [new] * 10_000:
        agent.add(torch.ones(()))
        agent.total.owner = agent
    del old, agent
    gc.collect()
    assert reference() is None


def test_a_copy_of_a_captured_network_has_its_own_weights():
    net = nn.Linear(1, 1).requires_grad_(False)
    kept, before = copy.deepcopy(capture(net)), net(torch.ones(1))
    net.bias += 1
    assert kept(torch.ones(1)) == before


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (lambda: torch.ones(2).numpy(), "torch.as_tensor"),
        (lambda: torch.ones(2, requires_grad=True) * 2, "has a graph"),
        (lambda: torch.ones(2, device="meta"), "not on the CPU"),
    ],
)
def test_an_unfit_argument_is_named(given, words):
    double = capture(lambda x: 2 * x)
    with pytest.warns(NotReplayedWarning, match=words):
        [double(given()) for _ in range(1100)]


def test_a_note_on_a_tensor_is_never_stale():
    def noted(*times):
        tensor = torch.ones(())
        tensor.times = times
        return tensor

    recorded(lambda x: x + 1, noted(0))
    first = capture(lambda x: x + x.times[0])
    with pytest.warns(NotReplayedWarning, match="attribute times"):
        assert [first(noted(n)) for n in range(5)] == [1, 2, 3, 4, 5]


def test_a_check_that_would_cost_more_than_a_replay_saves_is_refused():
    table = torch.zeros(1_000_000)
    add = capture(lambda x: bool(table.add_(x)[0] > 0))
    with pytest.warns(NotReplayedWarning, match="after it has changed large ones"):
        assert all(add(torch.ones(())) for _ in range(4))
    assert table[0] == 4


def test_it_goes_to_another_process():
    weight = torch.full((), 3.0)
    captured = recorded(lambda x: x * weight, torch.ones(()))
    assert pickle.loads(cloudpickle.dumps(captured))(torch.ones(())) == 3


def test_a_tracer_is_given_back():
    before, tracer = sys.gettrace(), lambda *_: None
    sys.settrace(tracer)
    try:
        recorded(lambda x: x + 1, torch.ones(2))
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)


def test_the_result_of_a_call_is_refused():
    with pytest.raises(TypeError, match=r"as in capture\(update\), not None"):
        capture(None)


@pytest.mark.parametrize("way", ["format", "partial", "compare", "parameters"])
def test_a_value_that_is_read_without_its_name_is_never_stale(way):
    config, first, table = SimpleNamespace(rate=1), SimpleNamespace(rate=1), nn.ParameterDict()
    get, table["rate"] = functools.partial(getattr, config), 1
    read = {
        "format": lambda: int("{0.rate}".format(config)),  # noqa: UP030, UP032
        "partial": lambda: get("rate"),
        "compare": lambda: 1 if config == first else 2,
        "parameters": lambda: table["rate"],
    }[way]
    scaled = capture(lambda x: x * read())
    with warnings.catch_warnings(action="ignore", category=NotReplayedWarning):
        assert [scaled(torch.ones(())) for _ in range(5)] == [1] * 5
    config.rate = table["rate"] = 2
    assert scaled(torch.ones(())) == 2


def test_noise_that_is_chosen_by_a_computed_name_is_drawn_each_time():
    noisy = capture(lambda x, kind: x + getattr(np.random, kind.lower())(1, 0.999))
    with pytest.warns(NotReplayedWarning, match="computes names"):
        [noisy(torch.ones(()), "Binomial") for _ in range(4)]

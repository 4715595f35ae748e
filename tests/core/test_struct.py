import dataclasses
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils import _pytree as pytree

from rl_mind.core import Action, Actor, StochasticAction, TensorStruct, make_struct


@dataclass(frozen=True)
class Inner(TensorStruct):
    flag: torch.Tensor
    note: str = "kept"


@dataclass(frozen=True)
class Outer(TensorStruct):
    x: torch.Tensor
    inner: Inner
    extra: object = None


def make(tags):
    tags = torch.tensor(tags, dtype=torch.long)
    return Outer(torch.stack([tags, -tags], -1).float(), Inner(tags % 2 == 0))


def rows(struct):
    assert struct.inner.note == "kept"
    assert struct.extra is None
    tags = struct.x[..., 0].long()
    assert torch.equal(struct.x[..., 1].long(), -tags)
    assert torch.equal(struct.inner.flag, tags % 2 == 0)
    return tags.tolist()


tag_lists = st.lists(st.integers(0, 99), min_size=1, max_size=8)


@given(tag_lists, st.data())
def test_indexing_matches_a_list(tags, data):
    struct, positions = make(tags), st.integers(-len(tags), len(tags) - 1)
    one, several = data.draw(positions), data.draw(st.lists(positions, max_size=6))
    start, stop = data.draw(positions), data.draw(positions)
    mask = data.draw(st.lists(st.booleans(), min_size=len(tags), max_size=len(tags)))
    assert len(struct) == len(tags)
    assert rows(struct[one]) == rows(struct[np.int64(one)]) == tags[one]
    assert rows(struct[start:stop]) == tags[start:stop]
    assert rows(struct[torch.tensor(several, dtype=torch.long)]) == [tags[i] for i in several]
    assert rows(struct[torch.tensor(mask)]) == [t for t, m in zip(tags, mask, strict=True) if m]
    assert [rows(row) for row in struct] == tags


@given(st.lists(tag_lists, min_size=1, max_size=4))
def test_cat_and_stack_match_lists(groups):
    assert rows(Outer.cat([make(g) for g in groups])) == [tag for g in groups for tag in g]
    assert rows(Outer.stack([make(g[:1]) for g in groups])) == [g[:1] for g in groups]


@given(tag_lists, st.data())
def test_set_matches_a_loop_even_with_repeated_rows(tags, data):
    index = data.draw(st.lists(st.integers(-len(tags), len(tags) - 1), min_size=1, max_size=12))
    struct, values = make(tags), list(range(100, 100 + len(index)))
    struct.set_(torch.tensor(index), make(values))
    for position, value in zip(index, values, strict=True):
        tags[position] = value
    assert rows(struct) == tags


def test_set_takes_ints_masks_and_overlapping_views():
    struct = make([0, 1, 2, 3])
    struct.set_(slice(1, None), struct[:-1])
    struct.set_(0, make([7])[0])
    struct.set_(torch.tensor([False, False, False, True]), make([9]))
    struct.set_([], make([]))
    assert rows(struct) == [7, 0, 1, 9]
    grid = make([[0, 1], [2, 3]])
    grid.set_(torch.tensor([[False, True], [True, False]]), make([8, 9]))
    assert rows(grid) == [[0, 8], [9, 3]]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (make([5]), r"Outer.x must have shape \(2, 2\)"),
        (Outer(torch.ones(2, 2), Inner(torch.tensor([0.5, 1]))), "inner.flag is stored as"),
        (Outer(torch.ones(2, 2), Inner(torch.ones(2).bool(), "other")), "inner.note"),
        (Outer(torch.ones(2, 2), Inner(torch.ones(2).bool()), torch.ones(2)), "Outer.extra"),
        (Action(torch.ones(2)), "holds Outer, but got Action"),
    ],
)
def test_a_refused_set_changes_nothing(value, message):
    struct = make([1, 2, 3])
    with pytest.raises((TypeError, ValueError), match=message):
        struct.set_(slice(0, 2), value)
    assert rows(struct) == [1, 2, 3]


def test_set_keeps_no_tie_to_autograd():
    action = Action(torch.zeros(2))
    action.set_(slice(None), Action(torch.ones(2, requires_grad=True) * 2))
    assert action.value.tolist() == [2, 2]
    assert not action.value.requires_grad


@pytest.mark.parametrize("join", [TensorStruct.cat, TensorStruct.stack])
def test_joining_never_drops_data(join):
    plain, extra = make([1]), dataclasses.replace(make([2]), extra=torch.ones(1))
    for pair in ([plain, extra], [extra, plain]):
        with pytest.raises(TypeError, match=r"extra is a \w+ in one batch"):
            join(pair)
    with pytest.raises(ValueError, match="'a' in one batch and 'b' in another"):
        join([Inner(torch.ones(1), "a"), Inner(torch.ones(1), "b")])
    with pytest.raises(ValueError, match="empty list"):
        join([])
    with pytest.raises(ValueError, match=r"value of shapes \[\(1, 2\), \(1, 3\)\]"):
        join([Action(torch.ones(1, 2)), Action(torch.ones(1, 3))])


@pytest.mark.parametrize("field", [np.zeros(2), {"a": torch.zeros(2)}, [1, 2], (torch.zeros(2),)])
def test_fields_that_cannot_be_sliced_are_refused(field):
    struct = dataclasses.replace(make([1, 2]), extra=field)
    for operation in (lambda: struct[:1], lambda: Outer.cat([struct, struct]), struct.clone):
        with pytest.raises(TypeError, match=r"Outer\.extra must be a tensor"):
            operation()


def test_len_refuses_fields_that_disagree():
    with pytest.raises(ValueError, match="value has 2 and log_prob has 3"):
        len(StochasticAction(torch.ones(2), torch.ones(3)))


def test_mixed_action_classes_give_their_base_in_either_order():
    plain, drawn = Action(torch.zeros(1)), StochasticAction(torch.ones(1), torch.ones(1))
    for pair, expected in (([plain, drawn], [0, 1]), ([drawn, plain], [1, 0])):
        joined = StochasticAction.cat(pair)
        assert type(joined) is Action
        assert joined.value.tolist() == expected


def test_a_class_defined_twice_keeps_its_fields():
    def define():
        @dataclass(frozen=True)
        class Valued(Action):
            critic: torch.Tensor

        return Valued(torch.ones(1), torch.ones(1))

    assert Action.cat([define(), define()]).critic.tolist() == [1, 1]


def test_map_to_detach_clone_and_repr():
    struct = make([1, 2])
    assert rows(struct.map(lambda x: x.flip(0))) == rows(struct._map(lambda x: x.flip(0))) == [2, 1]
    wide = struct.to(torch.float64)
    assert (wide.x.dtype, wide.inner.flag.dtype) == (torch.float64, torch.bool)
    assert struct.to("meta").inner.flag.is_meta
    assert not Action(torch.ones(1, requires_grad=True)).detach().value.requires_grad
    struct.clone().x.zero_()
    assert repr(struct) == (
        "Outer(x=float32[2, 2], inner=Inner(flag=bool[2], note='kept'), extra=None)"
    )
    assert rows(struct) == [1, 2]
    with pytest.raises(dataclasses.FrozenInstanceError):
        struct[:1].x = None


def test_structs_are_pytrees():
    struct = make([1, 2, 3])
    assert rows(pytree.tree_map(lambda x: x[1:], struct)) == [2, 3]
    assert torch.vmap(lambda row: row.x.abs().sum())(struct).tolist() == [2, 4, 6]


def test_user_classes_may_use_slots_post_init_and_method_names():
    @dataclass(frozen=True, slots=True)
    class Slim(TensorStruct):
        x: torch.Tensor

    @dataclass(frozen=True)
    class World(TensorStruct):
        map: torch.Tensor
        goal: torch.Tensor
        total: float = dataclasses.field(init=False)

        def __post_init__(self):
            object.__setattr__(self, "total", float(self.map.sum()))

    assert Slim(torch.arange(3))[1:].x.tolist() == [1, 2]
    assert World(torch.arange(4), torch.zeros(4))[:3].total == 3


@pytest.mark.parametrize("name", ["map", "to", "detach", "clone"])
def test_a_key_named_as_a_method_is_a_field_without_a_default(name):
    struct = make_struct({name: torch.arange(3), "goal": torch.zeros(3)})
    assert struct[1:][name].tolist() == [1, 2]
    with pytest.raises(TypeError, match=f"missing .* '{name}'"):
        type(struct)(goal=torch.zeros(3))


def test_any_key_is_reachable():
    keys = ["a-b", "a_b", "key_a_b", "class", "set_", "cat", "map", "to", "1", "", "é"]
    struct = make_struct({key: torch.tensor([i, i]) for i, key in enumerate(keys)})
    struct = pickle.loads(pickle.dumps(struct.cat([struct, struct])[1:]))
    assert [struct[key].tolist() for key in keys] == [[i] * 3 for i in range(len(keys))]
    assert struct.map.tolist() == [6] * 3
    with pytest.raises(KeyError, match="the keys are"):
        struct["absent"]


def test_act_defaults_to_the_training_action():
    class Echo(Actor[Action]):
        def forward(self, obs):
            return Action(obs + 1)

    assert Echo().act(torch.zeros(2)).tolist() == [1, 1]
    with pytest.raises(TypeError, match="abstract"):
        Actor()

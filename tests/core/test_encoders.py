"""`build_cnn` and `build_encoder`."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.nn import functional

from rl_mind._shared_collect import batch_rows, observation_converter
from rl_mind.nn import build_cnn, build_encoder, build_mlp
from rl_mind.stacking import Stack


def layers(network, kind):
    return [layer for layer in network.modules() if isinstance(layer, kind)]


def observations(space, count, keep_dtype="images"):
    space.seed(0)
    batch = batch_rows(space, [space.sample() for _ in range(count)])
    return observation_converter(space, keep_dtype)(batch)


@pytest.mark.parametrize(
    ("shape", "to_planes", "filters"),
    [
        ((4, 84, 84), lambda x: x, [32, 64, 64]),
        ((50, 40, 3), lambda x: x.permute(2, 0, 1), [32, 64, 64]),
        ((10, 10, 4), lambda x: x.permute(2, 0, 1), [16]),
        ((7, 7, 9), lambda x: x.permute(2, 0, 1), [16]),
        ((9, 7, 7), lambda x: x, [16]),
        ((8, 6), lambda x: x[None], [16]),
        ((2, 8, 8, 3), lambda x: torch.cat([y.permute(2, 0, 1) for y in x]), [16]),
    ],
)
def test_a_cnn_matches_a_loop_over_images_and_layers(shape, to_planes, filters):
    torch.manual_seed(0)
    network = build_cnn(shape, [5, 2])
    images = torch.randint(256, (2, 3, *shape), dtype=torch.uint8)
    expected = []
    for image in images.flatten(0, 1):
        x = to_planes(image) / 255
        for layer in layers(network, nn.Conv2d):
            x = functional.conv2d(x, layer.weight, layer.bias, layer.stride).relu()
        hidden, last = layers(network, nn.Linear)
        expected.append(last(hidden(x.flatten()).relu()))
    torch.testing.assert_close(network(images), torch.stack(expected).view(2, 3, 2))
    assert [layer.out_channels for layer in layers(network, nn.Conv2d)] == filters


def test_a_vector_gets_exactly_an_mlp():
    torch.manual_seed(0)
    encoder = build_encoder(spaces.Box(-1, 1, (3,)), [8, 2], nn.Tanh())
    torch.manual_seed(0)
    mlp = build_mlp([3, 8, 2], nn.Tanh())
    assert repr(encoder) == repr(mlp)
    torch.testing.assert_close(encoder.state_dict(), mlp.state_dict())


IMAGE = spaces.Box(0, 255, (6, 6, 3), np.uint8)
NESTED = spaces.Dict(
    camera=IMAGE, state=spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3, start=5)])
)


@pytest.mark.parametrize(
    ("space", "width"),
    [
        (IMAGE, 16 * 4 * 4),
        (spaces.Box(0, 1, (5, 5, 2), bool), 16 * 3 * 3),
        (spaces.MultiBinary([5, 5, 2]), 16 * 3 * 3),
        (spaces.MultiBinary(4), 4),
        (spaces.Box(-1, 1, (4, 3)), 12),
        (spaces.Box(-1, 1, ()), 1),
        (spaces.Discrete(7, start=-2), 7),
        (spaces.MultiDiscrete([[2, 3], [4, 5]]), 14),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]), 5),
        (NESTED, 16 * 4 * 4 + 2 + 3),
        (spaces.Dict({"keys": spaces.Discrete(2), "a b": spaces.Box(0, 1, (3,))}), 5),
    ],
    ids=str,
)
def test_every_space_row_by_row_and_in_a_stack(space, width):
    stack = Stack([0, 1])
    stacked = stack.module(build_encoder, space, [4, 2])
    obs = observations(space, 6)
    outputs = stacked(obs)
    for row in range(6):
        member = stack.members(stacked)[row % 2]
        torch.testing.assert_close(outputs[row], member(obs[row : row + 1])[0])
    assert layers(member, nn.Linear)[0].in_features == width
    torch.testing.assert_close(member(observations(space, 6, keep_dtype=False)), member(obs))


def test_the_parts_of_a_dict_are_joined_in_order():
    network, obs = build_encoder(NESTED, [2]), observations(NESTED, 4)
    (convolution,), (linear,) = layers(network, nn.Conv2d), layers(network, nn.Linear)
    maps = convolution(obs.camera.permute(0, 3, 1, 2) / 255).relu().flatten(1)
    joined = torch.cat([maps, obs.state.item_0, torch.eye(3)[obs.state.item_1]], 1)
    torch.testing.assert_close(network(obs), linear(joined))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: build_cnn([5], [2]), "use build_mlp"),
        (lambda: build_cnn([4, 4], [2], convolutions=[(8, 5, 1)]), "smaller convolutions"),
        (lambda: build_cnn([3, 6, 6], [2])(torch.zeros(1, 6, 6, 3)), "must end in shape"),
        (lambda: build_encoder(spaces.Dict(note=spaces.Text(5)), [2]), r"space\['note'\]"),
    ],
)
def test_mistakes_are_named(call, text):
    with pytest.raises((TypeError, ValueError), match=text):
        call()

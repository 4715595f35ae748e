"""An actor as a function for one plain Gymnasium environment."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space, iterate

import rl_mind._shared_collect as collect
from rl_mind._shared_collect import InfoKeys, InfoReader, KeepDtype
from rl_mind._shared_core import AnyActor, as_recurrent, first_state, map_tensors
from rl_mind.core import Action, TensorStruct
from rl_mind.evaluation._measuring import measuring


def actor_policy(
    actor: AnyActor[Action, Any],
    action_space: Space[Any],
    *,
    observation_space: Space[Any] | None = None,
    keep_dtype: KeepDtype = False,
    info_keys: InfoKeys = (),
) -> "ActorPolicy":
    """A function from one Gymnasium observation to the action that `actor.act` chooses.

    The actor sees what a `VecEnv` with `num_envs=1` would give it. It acts in eval mode, and its
    modes and the global generators are put back. A recurrent actor's state is carried from call to
    call: the function's `reset()` clears it for a new episode.

    Args:
        actor: An `Actor` or a `RecurrentActor`.
        action_space: The environment's.
        observation_space: The environment's. By default it is inferred from each observation,
            which is right unless a discrete space has a `start` other than 0.
        keep_dtype: As for `VecEnv`.
        info_keys: As for `VecEnv.observe_info`. The function then takes `obs` and `info`.
    """
    reader = InfoReader(info_keys) if info_keys else None
    return ActorPolicy(actor, action_space, observation_space, keep_dtype, reader)


class ActorPolicy:
    """The function that `actor_policy` returns."""

    _reader: InfoReader | None = None

    def __init__(
        self,
        actor: AnyActor[Action, Any],
        action_space: Space[Any],
        observation_space: Space[Any] | None,
        keep_dtype: KeepDtype,
        reader: InfoReader | None = None,
    ) -> None:
        self._actor, self._reader = actor, reader
        self._state: TensorStruct | None = None
        self._observation_space, self._keep_dtype = observation_space, keep_dtype
        self._to_arrays = collect.action_converter(action_space, 1)
        self._batched_actions = batch_space(action_space, 1)
        self._calls = 0

    def __call__(self, obs: Any, info: Mapping[str, Any] | None = None) -> Any:
        """The action for one observation, and the `info` that came with it."""
        space = _space_of(obs) if self._observation_space is None else self._observation_space
        to_tensors = collect.observation_converter(space, self._keep_dtype)
        batch = to_tensors(collect.batch_rows(space, [obs]))
        if self._reader is not None:
            batch = self._reader.with_info(batch, [dict(info or {})], 1)
        device = _device_of(self._actor)
        self._calls += 1
        with measuring(self._actor, stream=self._calls):
            actor = as_recurrent(self._actor)
            state = first_state(actor, 1) if self._state is None else self._state
            actions, self._state = actor.act(map_tensors(lambda x: x.to(device), batch), state)
        action = next(iterate(self._batched_actions, self._to_arrays(actions)))
        # A copy, as the environment may change it, and it may be the actor's own memory.
        return int(action) if isinstance(action, np.integer) else copy.deepcopy(action)

    def reset(self) -> None:
        """Start a new episode: a recurrent actor forgets the last one."""
        self._state = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        if runner := state.pop("_runner", None):  # Where 1.0.0 kept the actor's state.
            state["_state"] = runner._state
            state["_calls"] = next(state["_calls"]) - 1
        vars(self).update(state)


def _device_of(actor: object) -> torch.device:
    if isinstance(actor, torch.nn.Module):
        for tensor in itertools.chain(actor.parameters(), actor.buffers()):
            return tensor.device
    return torch.device("cpu")


def _space_of(obs: object) -> Space[Any]:
    """A space with the layout of `obs`; its bounds mean nothing."""
    if isinstance(obs, Mapping):
        return spaces.Dict({key: _space_of(part) for key, part in obs.items()})
    if isinstance(obs, tuple):
        return spaces.Tuple(map(_space_of, obs))
    if isinstance(obs, str):
        return spaces.Text(1)
    array = np.asarray(obs)
    if array.ndim == 0 and array.dtype.kind in "biu":
        return spaces.Discrete(1)
    return spaces.Box(0, 1, array.shape, array.dtype.type)

"""From Gymnasium's batched `info` to tensors, for the keys that a user names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rl_mind._shared_core import ObsT_co, Tree
from rl_mind.core import TensorStruct, make_struct
from rl_mind.env._backends._layout import merge_infos
from rl_mind.env._backends._protocol import Info
from rl_mind.env._interface import EnvStep
from rl_mind.env._observations import as_floats, float_dtype

InfoKeys = str | Iterable[str] | Mapping[str, ArrayLike | None]
"""Keys of `info`. A mapping gives each a default, for the steps that lack it, or `None`."""


@dataclass(frozen=True)
class WithInfo(TensorStruct, Generic[ObsT_co]):
    """Observations, each with the part of `info` that came with it. See `VecEnv.observe_info`.

    Attributes:
        value: `[B, ...]`, the observations.
        info: A struct with a field `[B, ...]` for each key.
    """

    value: ObsT_co
    info: Any


class InfoReader:
    """Reads `keys`. Each keeps the dtype and the shape of its default, or of its first value."""

    def __init__(self, keys: InfoKeys) -> None:
        if not isinstance(keys, Mapping):
            keys = dict.fromkeys([keys] if isinstance(keys, str) else keys)
        self.defaults = dict(keys)  # `None` where there is none.
        self._models = {
            key: _model(key, np.asarray(default))
            for key, default in keys.items()
            if default is not None
        }

    def read(self, info: Info | list[Info], copies: ArrayLike) -> dict[str, Tensor]:
        """By key, the values `[N, ...]` of the environments numbered `copies` `[N]`."""
        info = merge_infos(info) if isinstance(info, list) else info
        rows = np.asarray(copies)
        return {key: torch.from_numpy(self._column(info, key, rows)) for key in self.defaults}

    def read_final(self, info: Info | list[Info], copies: ArrayLike) -> dict[str, Tensor]:
        """As `read`, of the last step of episodes that a same-step reset has already replaced."""
        info = merge_infos(info) if isinstance(info, list) else info
        if "final_info" not in info:
            raise ValueError(
                "this environment resets in the step that ends an episode, and gives no "
                '"final_info", so the info of that step is lost. Build it with next-step resets, '
                "and pass same_step_reset=True to VecEnv.from_vector."
            )
        return self.read(info["final_info"], copies)

    def with_info(self, obs: Tree, info: Info | list[Info], num_envs: int) -> WithInfo[Tree]:
        """`obs` `[num_envs, ...]`, with the `info` that came with it."""
        return WithInfo(obs, make_struct(self.read(info, np.arange(num_envs))))

    def with_infos(self, step: EnvStep[Any], info: Info, same_step_reset: bool) -> EnvStep[Any]:
        """`step`, with `info` in both of its observations."""
        current = self.read(info, np.arange(step.reward.shape[0]))
        reached = {key: values.clone() for key, values in current.items()}
        if same_step_reset and len(ended := step.done.numpy().nonzero()[0]):
            for key, values in self.read_final(info, ended).items():
                reached[key].numpy()[ended] = values.numpy()
        obs = WithInfo(step.obs, make_struct(current))
        return replace(step, obs=obs, next_obs=WithInfo(step.next_obs, make_struct(reached)))

    def _column(self, info: Info, key: str, rows: NDArray[Any]) -> NDArray[Any]:
        given = info[f"_{key}"][rows] if f"_{key}" in info else np.full(len(rows), key in info)
        if given.all():
            return self._converted(key, info[key], rows)
        if self.defaults[key] is None:
            others = [x for x in info if not x.startswith(("_", "final_"))]
            raise KeyError(
                f"the info of sub-environment {rows[~given][0]} has no {key!r}; the keys here are "
                f"{others}. If only some steps have it, as is usual after a reset, give it a "
                f"default: {{{key!r}: 0.0}}."
            )
        column = np.repeat(self._models[key][None], len(rows), axis=0)
        if given.any():
            column[given] = self._converted(key, info[key], rows[given])
        return column

    def _converted(self, key: str, column: Any, rows: NDArray[Any]) -> NDArray[Any]:
        values = _numbers(key, column[rows] if isinstance(column, np.ndarray) else column)
        if key not in self._models:
            self._models[key] = _model(key, values[0])
        model = self._models[key]
        if values.shape[1:] == model.shape:
            if values.dtype == model.dtype:
                return values
            if model.dtype.kind == "f":
                remedy = "Give it a default of its own kind, such as 0 for whole numbers."
                return as_floats(values, f"info[{key!r}]", remedy, model.dtype)
            with np.errstate(invalid="ignore"):
                converted = values.astype(model.dtype)
            if np.array_equal(converted, values):
                return converted
        raise ValueError(
            f"info[{key!r}] is read as {model.dtype}{list(model.shape)}, which cannot hold "
            f"{values.tolist()}. Give it a default of the right kind and shape, as in "
            f"{{{key!r}: 0.0}}."
        )


def _numbers(key: str, values: Any) -> NDArray[Any]:
    try:
        numbers = np.array(values.tolist()) if values.dtype == object else values
        if numbers.dtype.kind in "biuf":
            return numbers
    except (ValueError, AttributeError):  # Ragged rows, or a dict.
        pass
    raise TypeError(
        f"info[{key!r}] must hold numbers, or arrays of one shape, but has {values!r}. Convert it "
        "in a wrapper."
    )


def _model(key: str, value: Any) -> NDArray[Any]:
    array = _numbers(key, np.asarray(value))
    return array.astype(float_dtype() if array.dtype.kind == "f" else array.dtype)

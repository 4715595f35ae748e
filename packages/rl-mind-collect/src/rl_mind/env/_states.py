"""One number for each observation that a table can have a row for."""

import math
from typing import Any

from gymnasium import Space, spaces
from torch import Tensor

from rl_mind.env._observations import is_index_tuple


def state_index(obs: Tensor, space: Space[Any]) -> Tensor:
    """The rows `[...]`, below `n_states`, of observations that a `VecEnv` with this space gave.

    Discrete observations `[...]` are their own rows. Those of a Tuple of `k` Discrete spaces,
    `[..., k]`, are counted with the last part fastest, as `numpy.ravel_multi_index` does.
    """
    if isinstance(space, spaces.Discrete):
        return obs
    sizes = tuple_sizes(space)
    if not sizes:
        raise TypeError(f"only a Discrete space or a Tuple of them has a state index, not {space}")
    if obs.shape[-1:] != (len(sizes),) or obs.is_floating_point():
        raise ValueError(
            f"obs must be integers of shape [..., {len(sizes)}], got {obs.dtype} {list(obs.shape)}"
        )
    if ((obs < 0) | (obs >= obs.new_tensor(sizes))).any():  # It would name another state's row.
        raise ValueError(f"obs must lie in {space}, with each part counted from 0")
    strides = [math.prod(sizes[place + 1 :]) for place in range(len(sizes))]
    return (obs.long() * obs.long().new_tensor(strides)).sum(-1)


def tuple_sizes(space: Any) -> list[int]:
    """The size of each part of a Tuple of Discrete spaces. For any other space, it is empty."""
    return [int(part.n) for part in space] if is_index_tuple(space) else []

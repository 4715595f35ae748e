"""What an actor is shown of a copy that only waits for its reset."""

import torch
from torch import Tensor

from rl_mind._shared_core import ObsT, join_trees


def without_terminal(obs: ObsT, ended: Tensor, previous: ObsT) -> ObsT:
    """`obs` `[B, ...]`, with the `previous` observation wherever it has `ended` `[B]`.

    With next-step resets, the action for such a copy is ignored. But a terminal state may have no
    legal action, on which an actor would fail.
    """
    if not ended.any():
        return obs

    def choose(pair: list[Tensor]) -> Tensor:
        return torch.where(ended.view(-1, *[1] * (pair[0].ndim - 1)), pair[0], pair[1])

    return join_trees(choose, [previous, obs], "obs")

"""Opening the PPO example's folders from 1.0.0. Those of the other examples need no change.

That example had a network class whose layers were `layers.0`, `layers.1`..., where `build_mlp`'s
are `0`, `2`..., and an Adam of its own, which kept all its averages in two long vectors.
"""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rl_mind import checkpoint
from rl_mind._shared_core import load_states

_REWRITTEN = ("actor", "critic", "optimizer", "evaluator")


def load_checkpoint(path: Path, state: Mapping[str, Any]) -> None:
    """Load a run of any release. Its modules' plain attributes are left to `Variables`."""
    if not _is_old_ppo(path, state):
        load_states(path, state)
        return
    saved = {name: checkpoint.read(path, name) for name in _REWRITTEN}
    try:
        for name in ("actor", "critic"):
            state[name].load_state_dict(weights_for(state[name], saved[name]))
        _load_vector_adam(state["optimizer"], saved["optimizer"])
        if best := saved["evaluator"]["best_actor"]:
            best["weights"] = weights_for(state["actor"], best["weights"])
        state["evaluator"].load_state_dict(saved["evaluator"])
    except (RuntimeError, ValueError) as error:
        raise checkpoint.CheckpointError(f"{path} does not fit this run: {error}") from error
    state["evaluator"].after_load(state)
    load_states(path, {name: part for name, part in state.items() if name not in saved})


def weights_for(module: nn.Module, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`weights` under today's names, if those are what `module` has; else as they are."""
    renamed = {
        re.sub(r"\blayers\.(\d+)", lambda match: str(2 * int(match[1])), name): weight
        for name, weight in weights.items()
    }
    return renamed if renamed.keys() == module.state_dict().keys() else dict(weights)


def _is_old_ppo(path: Path, state: Mapping[str, Any]) -> bool:
    if "critic" in state and isinstance(state.get("optimizer"), torch.optim.Adam):
        with contextlib.suppress(checkpoint.CheckpointError):  # Loading will report it.
            return set(checkpoint.read(path, "optimizer")) == {"mean", "square", "count"}
    return False


def _load_vector_adam(optimizer: torch.optim.Adam, saved: Mapping[str, Any]) -> None:
    sizes, count = [x.numel() for x in optimizer.param_groups[0]["params"]], saved["count"]
    # Its averages were already corrected for having started at zero, and torch's are not.
    means = (saved["mean"] * (1 - 0.9**count)).split(sizes)
    squares = (saved["square"] * (1 - 0.999**count)).split(sizes)
    moments = {
        place: {
            "step": torch.tensor(float(count)),
            "exp_avg": means[place].view_as(weight).clone(),
            "exp_avg_sq": squares[place].view_as(weight).clone(),
        }
        for place, weight in enumerate(optimizer.param_groups[0]["params"])
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})

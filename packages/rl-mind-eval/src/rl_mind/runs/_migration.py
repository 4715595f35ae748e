"""Opening the run folders of earlier releases.

The PPO example of 1.0.0 had a network class whose layers were `layers.0`, `layers.1`..., where
`build_mlp`'s are `0`, `2`..., and an Adam of its own, which kept its averages in two long vectors.
Until its `Policy` took every space, it had a class for each kind of action.
"""

import contextlib
import dataclasses
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rl_mind import checkpoint
from rl_mind._shared_core import load_states
from rl_mind.evaluation._best_actor import rebuild

_FORMER_POLICIES = ("CategoricalPolicy", "GaussianPolicy", "MultiCategoricalPolicy")


def load_checkpoint(path: Path, state: Mapping[str, Any]) -> None:
    """Load a run of any release. Its modules' plain attributes are left to `Variables`."""
    if _is_old_ppo(path, state):
        _load_old_ppo(path, state)
    else:
        load_states(path, state)
    if best := checkpoint.read(path, "evaluator")["best_actor"]:
        renamed = best_for(state["actor"], best)
        if renamed["class"] != best["class"] or renamed["weights"].keys() != best["weights"].keys():
            state["evaluator"].best_actor = rebuild(renamed, [state["actor"]])


def best_for(actor: nn.Module, saved: dict[str, Any]) -> dict[str, Any]:
    """A saved best actor, with the names that its class and its layers have in `actor`."""
    is_renamed = type(actor).__name__ == "Policy" and saved["class"] in _FORMER_POLICIES
    name = "Policy" if is_renamed else saved["class"]
    return saved | {"class": name, "weights": weights_for(actor, saved["weights"])}


def _load_old_ppo(path: Path, state: Mapping[str, Any]) -> None:
    saved = {name: checkpoint.read(path, name) for name in ("actor", "critic", "optimizer")}
    try:
        for name in ("actor", "critic"):
            state[name].load_state_dict(weights_for(state[name], saved[name]))
        _load_vector_adam(state["optimizer"], saved["optimizer"])
    except (RuntimeError, ValueError) as error:
        raise checkpoint.CheckpointError(f"{path} does not fit this run: {error}") from error
    load_states(path, {name: part for name, part in state.items() if name not in saved})


def weights_for(module: nn.Module, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`weights` under today's names, if those are what `module` has; else as they are."""
    renamed = {
        re.sub(r"\blayers\.(\d+)", lambda match: str(2 * int(match[1])), name): weight
        for name, weight in weights.items()
    }
    return renamed if renamed.keys() == module.state_dict().keys() else dict(weights)


def former_json(value: object) -> object:
    """A setting as older folders hold it: an object as its `str`, and infinity as a number."""

    def plain(part: Any) -> object:
        if dataclasses.is_dataclass(type(part)):
            return dataclasses.asdict(part)
        return part.tolist() if hasattr(part, "tolist") else str(part)

    return json.loads(json.dumps(value, default=plain, skipkeys=True))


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

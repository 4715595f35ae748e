"""Playing one evaluation episode in each of the parallel environments."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rl_mind._shared_collect import InfoReader, endless_episode, without_terminal
from rl_mind._shared_core import AnyActor, NotFiniteError, ObsT, as_recurrent, first_state
from rl_mind.core import Action
from rl_mind.env import EnvStep, VecEnvLike


@dataclass(frozen=True)
class Played:
    """One episode of each environment. Every tensor is `[num_envs, ...]`."""

    returns: Tensor
    lengths: Tensor
    final_info: dict[str, Tensor]


def play_episodes(
    env: VecEnvLike[ObsT],
    obs: ObsT,
    actor: AnyActor[Action, ObsT],
    max_steps: int,
    cut: bool,
    reader: InfoReader | None,
) -> Played:
    """Play out the episodes that have just begun with `obs`.

    An episode that outlasts `max_steps` is an error, or with `cut` counts as it stands.
    """
    actor = as_recurrent(actor)
    state = first_state(actor, env.num_envs)
    returns = [0.0] * env.num_envs  # Python floats, since long episodes would drift in float32.
    lengths, playing = [max_steps] * env.num_envs, list(range(env.num_envs))
    infos: dict[int, dict[str, Tensor]] = {}
    for time in range(1, max_steps + 1):
        action, state = actor.act(obs, state)
        step = env.step(action)
        rewards, ended = step.reward.tolist(), _ended(step)
        for index in playing:
            returns[index] += rewards[index]
        if not all(finite := list(map(math.isfinite, returns))):
            index = finite.index(False)
            raise NotFiniteError(
                f"sub-environment {index} gave the reward {rewards[index]} at step "
                f"{time} of its evaluation episode. Rewards must be finite."
            )
        if not any(ended):
            obs = step.obs
            continue
        finished = [index for index in playing if ended[index]]
        for index in finished:
            lengths[index] = time
        if reader is not None:
            # Now, since an environment that has ended plays on while it waits for the others.
            infos |= _infos(env, reader, finished, env.same_step_reset)
        playing = [index for index in playing if not ended[index]]
        if not playing:
            break
        obs = step.obs if env.same_step_reset else without_terminal(step.obs, step.done.bool(), obs)
    if playing and not cut:
        raise endless_episode(playing, max_steps)
    if playing:
        warnings.warn(
            f"Evaluation episodes that have not ended after {max_steps:,} steps are cut there. For "
            "another length, make the environment with max_episode_steps=...",
            stacklevel=3,
        )
    final_info = {}
    if reader is not None:
        infos |= _infos(env, reader, playing, were_reset=False)
        final_info = {x: torch.stack([infos[n][x] for n in sorted(infos)]) for x in reader.defaults}
    totals = torch.tensor(returns, dtype=torch.float32, device="cpu")
    return Played(totals, torch.tensor(lengths, device="cpu"), final_info)


def _infos(
    env: Any, reader: InfoReader, rows: list[int], were_reset: bool
) -> dict[int, dict[str, Tensor]]:
    """By environment, the info of the step that was just taken."""
    if not rows:
        return {}
    found = (reader.read_final if were_reset else reader.read)(env.info, rows)
    return {index: {key: x[row] for key, x in found.items()} for row, index in enumerate(rows)}


def _ended(step: EnvStep[ObsT]) -> list[bool]:
    if not hasattr(step, "terminated"):  # A user's own step class may have only `done`.
        return step.done.tolist()
    return [x or y for x, y in zip(step.terminated.tolist(), step.truncated.tolist(), strict=True)]

"""Hindsight relabelling (Andrychowicz et al., 2017)."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_mind.core._actor import ActT, ObsT
from rl_mind.core._checks import whole_number
from rl_mind.core._tree import take_rows
from rl_mind.data._batches import Episode, Transitions

_CONVENTION = (
    "Hindsight needs a goal task in Gymnasium-Robotics' convention: Dict observations with "
    "achieved_goal and desired_goal, and the methods compute_reward and compute_terminated."
)
_copy_of: weakref.WeakKeyDictionary[object, object] = weakref.WeakKeyDictionary()  # Each `VecEnv`.


def with_hindsight(
    episodes: Sequence[Episode[ActT, ObsT]], env: object, n_goals: int = 4
) -> Transitions[ActT, ObsT]:
    """The `N` steps of `episodes`, then `n_goals` copies of them with other goals.

    Each copy of a step desires a goal that its episode achieved at that step or a later one, drawn
    with torch's generator. This is the paper's strategy "future". Its reward and its termination
    are computed anew, but an ending that had nothing to do with the goal stays an ending.

    Args:
        episodes: Their observations have the fields `achieved_goal` and `desired_goal`.
        env: Their `VecEnv`, or one such Gymnasium environment. Its `compute_reward` and
            `compute_terminated` get arrays `[N, ...]` of the two goals, and an empty info.
        n_goals: The number of copies of each step.

    Returns:
        `[(1 + n_goals) * N, ...]` transitions. Row `i` comes from step `i % N`.
    """
    n_goals = whole_number("n_goals", n_goals, minimum=0)
    if not isinstance(episodes, Sequence) or not all(isinstance(x, Episode) for x in episodes):
        raise TypeError("episodes must be a list of whole episodes, as an EpisodeCollector gives")
    real: Any = Transitions.cat([episode.transitions() for episode in episodes])
    if not (hasattr(real.obs, "achieved_goal") and hasattr(real.obs, "desired_goal")):
        raise TypeError(f"the observations lack a goal. {_CONVENTION}")
    if hasattr(env, "make_copy") and env not in _copy_of:  # Once, since it may take long.
        _copy_of[env] = env.make_copy()
    task = _copy_of[env] if hasattr(env, "make_copy") else env

    # Both sides of the test are rounded, so a rare step may fall across a threshold.
    reward, at_goal = _outcomes(task, real.next_obs.achieved_goal, real.obs.desired_goal)
    differs = ~torch.isclose(reward.to(real.reward), real.reward, rtol=1e-3, atol=1e-3)
    unusual = (real.reward != real.reward.median()).sum()  # With sparse rewards, these are few.
    if differs.sum() > real.obs.desired_goal.is_floating_point() + unusual // 100:
        raise ValueError(
            "compute_reward does not give the rewards that these episodes had. Give the "
            "environment that played them, and leave out wrappers that change rewards or goals."
        )
    if n_goals == 0:
        return Transitions.cat([real])

    lengths = torch.tensor([len(episode) for episode in episodes], device="cpu")
    rows = torch.arange(len(real), device="cpu").repeat(n_goals)
    steps_left = lengths.cumsum(0).repeat_interleave(lengths)[rows] - rows
    later = rows + torch.randint(2**62, rows.shape, device="cpu") % steps_left
    goal = take_rows(real.next_obs.achieved_goal, later)
    steps = take_rows(
        replace(real, terminated=real.terminated & ~at_goal.to(real.terminated)), rows
    )
    reward, at_goal = _outcomes(task, steps.next_obs.achieved_goal, goal)
    relabelled = replace(
        steps,
        obs=replace(steps.obs, desired_goal=goal),
        next_obs=replace(steps.next_obs, desired_goal=goal),
        reward=reward.to(steps.reward),
        terminated=steps.terminated | at_goal.to(steps.terminated),
    )
    return Transitions.cat([real, relabelled])


def _outcomes(task: Any, achieved: Tensor, desired: Tensor) -> list[Tensor]:
    """The rewards and the terminations `[N]` that `task` computes for goals `[N, ...]`."""
    goals, results = (achieved.numpy(force=True), desired.numpy(force=True)), []
    for name in ("compute_reward", "compute_terminated"):
        try:
            compute = task.get_wrapper_attr(name)
        except AttributeError:
            raise TypeError(
                f"{task} is no Gymnasium environment with {name}. {_CONVENTION}"
            ) from None
        result = np.array(compute(*goals, {}))
        if result.shape != (len(achieved),):  # Gymnasium-Robotics' mazes judge one step at a time.
            result = np.array([compute(*pair, {}) for pair in zip(*goals, strict=True)])
        results.append(torch.from_numpy(result.reshape(len(achieved))))
    return results

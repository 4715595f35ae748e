"""A critic's Q-values against the returns that really followed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rl_mind._shared_collect import StackedEpisodeCollector, members_of
from rl_mind._shared_core import AnyActor, Tree, join_trees, number_between
from rl_mind.core import Action
from rl_mind.data import Episode
from rl_mind.env import VecEnvLike
from rl_mind.evaluation._measuring import Evaluating, measuring

Episodes = list[Episode[Action, Tree]]


@dataclass(frozen=True, eq=False)
class CriticBias:
    """Predictions and outcomes, one pair for each step that counts.

    Attributes:
        q_values: `[N]`, what the critic predicted.
        returns: `[N]`, the discounted returns from those steps on.
    """

    q_values: Tensor
    returns: Tensor

    @property
    def mean(self) -> float:
        """The mean of `q_values - returns`: positive if the critic overestimates."""
        return float((self.q_values - self.returns).mean())

    def __repr__(self) -> str:
        return f"CriticBias(mean={self.mean:g} over {len(self.returns)} steps)"


def critic_bias(
    env: VecEnvLike[Tree],
    actor: AnyActor[Action, Any],
    critic: Callable[[Any, Tensor], Tensor],
    gamma: float,
    *,
    max_tail: float = 0.05,
) -> CriticBias:
    """Play an episode in each environment with `actor.act`, and set Q-values against its returns.

    A truncated episode lacks the end of its returns. The critic's own value of its last step
    stands in for that tail, and only the steps at which the tail's discount is at most `max_tail`
    count. The other episodes are cut at the same step, or their late steps would be a sample of
    only those that end early. If no episode is truncated, every step counts.

    As in an evaluation, modules are in eval mode and the global generators do not move.

    Args:
        env: The environment, which is reset.
        actor: The policy whose value the critic estimates.
        critic: From one episode's observations and actions `[T, ...]`, in order, to values `[T]`.
        gamma: The discount that the critic was trained with.
        max_tail: The largest weight that the critic's stand-in may have in a return.

    Raises:
        ValueError: The time limit is too short for any step to count.
    """
    if members_of(env, actor) > 1:
        raise ValueError("this would pool the seeds of a stack: use StackedEvaluator.critic_bias")
    return critic_biases(env, actor, critic, gamma, max_tail)[0]


def critic_biases(
    env: VecEnvLike[Tree],
    actor: AnyActor[Action, Any],
    critic: Callable[[Any, Tensor], Tensor],
    gamma: float,
    max_tail: float = 0.05,
    members: int = 1,
) -> list[CriticBias]:
    """`critic_bias` for each member of a stack."""
    gamma = number_between("gamma", gamma, 0, 1)
    if not 0 < max_tail < 1:
        raise ValueError(f"max_tail must be strictly between 0 and 1, got {max_tail!r}")
    with measuring(actor, critic):
        episodes = StackedEpisodeCollector(env, Evaluating(actor)).collect(env.num_envs)
        counts = [_steps_that_count(episodes[n::members], gamma, max_tail) for n in range(members)]
        groups = (episodes[start : start + members] for start in range(0, len(episodes), members))
        values = [own for group in groups for own in _values(group, critic)]
    biases = []
    for member, count in enumerate(counts):
        own = zip(episodes[member::members], values[member::members], strict=True)
        pairs = torch.cat([_pairs(episode, q_values, gamma)[:count] for episode, q_values in own])
        biases.append(CriticBias(q_values=pairs[:, 0].float(), returns=pairs[:, 1].float()))
    return biases


def _steps_that_count(episodes: Episodes, gamma: float, max_tail: float) -> int | None:
    """How many of each episode's first steps to keep; `None` for all."""
    limit = min((len(episode) for episode in episodes if not episode.terminated), default=None)
    if limit is None:
        return None
    if gamma == 1:
        raise ValueError(
            f"with gamma=1 the tail of a truncated episode never fades, and one was truncated "
            f"after {limit} steps. Raise max_episode_steps until all episodes terminate."
        )
    horizon = math.ceil(math.log(max_tail, gamma)) if gamma else 1
    if limit <= horizon:
        raise ValueError(
            f"an episode was truncated after {limit} steps, but with gamma={gamma} a return needs "
            f"{horizon} before its tail is below max_tail={max_tail}. Measure in an environment "
            f"made with max_episode_steps={horizon + limit}, or raise max_tail."
        )
    return limit - horizon


def _values(episodes: Episodes, critic: Callable[[Any, Tensor], Tensor]) -> list[list[float]]:
    """The Q-values along one episode of each member. A short one repeats its last step."""
    times = torch.arange(max(map(len, episodes)), device="cpu")

    def rows(parts: Sequence[Tensor]) -> Tensor:
        return torch.stack([x[times.clamp(max=len(x) - 1)] for x in parts], 1).flatten(0, 1)

    steps = len(times) * len(episodes)
    obs = join_trees(rows, [episode.obs for episode in episodes], "obs")
    values = critic(obs, join_trees(rows, [x.action.value for x in episodes], "action"))
    if not isinstance(values, Tensor) or values.shape not in ((steps,), (steps, 1)):
        raise ValueError(
            f"critic must return one value per step, [{steps}], got "
            f"{list(values.shape) if isinstance(values, Tensor) else type(values).__name__}. Wrap "
            "it in a function that picks the action taken, or one critic of several."
        )
    columns = values.reshape(len(times), -1).T.tolist()
    return [column[: len(episode)] for column, episode in zip(columns, episodes, strict=True)]


def _pairs(episode: Episode[Action, Tree], q_values: list[float], gamma: float) -> Tensor:
    """Each step's Q-value and return, `[T, 2]`, in double precision."""
    returns = episode.reward.tolist()
    if not episode.terminated:
        returns[-1] = q_values[-1]
    for time in reversed(range(len(episode) - 1)):
        returns[time] += gamma * returns[time + 1]
    return torch.tensor([q_values, returns], dtype=torch.float64, device="cpu").T

"""Collecting whole episodes."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from operator import or_

import numpy as np
import torch
from torch import Tensor

from rl_mind.collectors._base import Collector, Step, gather
from rl_mind.core import ActionT
from rl_mind.core._actor import AnyActor
from rl_mind.core._checks import whole_number
from rl_mind.core._tree import TreeT, map_tensors, named_tensors
from rl_mind.data import Episode, Rollout
from rl_mind.env import VecEnvLike

DEFAULT_MAX_STEPS = 100_000


class EpisodeCollector(Collector[ActionT]):
    """Collects whole episodes, for Monte Carlo methods. Every call starts fresh ones.

    Args:
        env: The environment, in either reset mode.
        actor: The actor.
        max_steps: An episode that lasts longer raises an error, rather than never returning.
    """

    _kind = "episodes"

    def __init__(
        self, env: VecEnvLike, actor: AnyActor[ActionT], *, max_steps: int = DEFAULT_MAX_STEPS
    ) -> None:
        super().__init__(env, actor)
        self.max_steps = whole_number("max_steps", max_steps)

    def collect(self, n_episodes: int) -> list[Episode[ActionT]]:
        """Play `n_episodes`, shared out among the copies in advance.

        Taking the first episodes to finish would favour short ones. Here episode `k` is always
        played by copy `k % num_envs`, so the list, and any slice of it, is a fair sample.
        """
        n_episodes = whole_number("n_episodes", n_episodes)
        with torch.no_grad():
            self._obs = None
            self._resume()
            steps, spans = self._play(n_episodes)
        episodes = _cut(gather(steps), [spans[k] for k in range(n_episodes)])
        self.steps += sum(stop - start for start, stop in spans.values())
        return episodes

    def _play(self, n_episodes: int) -> tuple[list[Step], dict[int, tuple[int, int]]]:
        """All the steps taken, and each episode's start and stop among them."""
        copies = self.env.num_envs
        # For each copy with work left: the number of its current episode, and when that began.
        playing = {copy: (copy, 0) for copy in range(min(copies, n_episodes))}
        steps: list[Step] = []
        spans = {}
        while playing:
            steps.append(self._step())
            now = len(steps)
            outcome = steps[-1].outcome
            flags = map(or_, outcome.terminated.tolist(), outcome.truncated.tolist())
            for copy in compress(range(copies), flags):
                if copy in playing:
                    number, start = playing.pop(copy)
                    spans[number] = (start, now)
                    if number + copies < n_episodes:
                        playing[copy] = (number + copies, now + (not self.env.same_step_reset))
            if now >= self.max_steps:
                late = [copy for copy, (_, at) in playing.items() if now - at >= self.max_steps]
                if late:
                    raise endless_episode(late, self.max_steps)
        return steps, spans


def endless_episode(copies: Sequence[int], max_steps: int) -> RuntimeError:
    """The error for `copies` whose episode has not ended after `max_steps` steps."""
    return RuntimeError(
        f"the episode of copy {copies[0]} has not ended after {max_steps} steps. Give the "
        "environment a time limit, as in VecEnv(..., max_episode_steps=500), or raise max_steps."
    )


def _cut(rollout: Rollout[ActionT], spans: list[tuple[int, int]]) -> list[Episode[ActionT]]:
    """Episode `k` from steps `spans[k]` of copy `k % B`, each in memory of its own."""
    copies = rollout.reward.shape[1]
    lengths = [stop - start for start, stop in spans]
    rows = np.concatenate(
        [np.arange(start, stop) * copies + k % copies for k, (start, stop) in enumerate(spans)]
    )
    every, last = torch.from_numpy(rows), torch.from_numpy(rows[np.cumsum(lengths) - 1])

    # One gather and one split per field: slicing per episode costs several times more.
    def spans_of(tensor: Tensor) -> Sequence[Tensor]:
        return [span.clone() for span in tensor.flatten(0, 1)[every].split(lengths)]

    def ends_of(tensor: Tensor) -> Sequence[Tensor]:
        return [end.clone() for end in tensor.flatten(0, 1)[last].unbind()]

    return list(
        map(
            Episode,
            _split(spans_of, rollout.obs, len(spans)),
            _split(spans_of, rollout.action, len(spans)),
            spans_of(rollout.reward),
            _split(ends_of, rollout.next_obs, len(spans)),
            rollout.terminated.flatten()[last].tolist(),
        )
    )


def _split(fn: Callable[[Tensor], Sequence[Tensor]], tree: TreeT, count: int) -> list[TreeT]:
    """`count` trees like `tree`, made of the pieces that `fn` cuts from each of its tensors."""
    columns = [fn(tensor) for _, tensor in named_tensors(tree)]
    return [_refill(tree, (column[k] for column in columns)) for k in range(count)]


def _refill(tree: TreeT, tensors: Iterator[Tensor]) -> TreeT:
    return map_tensors(lambda _: next(tensors), tree)

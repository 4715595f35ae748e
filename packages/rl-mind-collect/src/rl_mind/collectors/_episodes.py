"""Collecting whole episodes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rl_mind.collectors._base import Collector, Step, gather
from rl_mind.core import ActionT
from rl_mind.core._actor import AnyActor
from rl_mind.core._checks import whole_number
from rl_mind.core._tree import map_tensors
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
            self.reset()
            self._resume()
            steps, spans = self._play(n_episodes)
        rollout, copies = gather(steps), self.env.num_envs
        episodes = [_cut(rollout, *spans[k], k % copies) for k in range(n_episodes)]
        self.steps += sum(map(len, episodes))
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
            for copy in steps[-1].outcome.done.nonzero()[:, 0].tolist():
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


def _cut(rollout: Rollout[ActionT], start: int, stop: int, copy: int) -> Episode[ActionT]:
    # Copies, so that keeping one episode does not keep all the others in memory.
    def span(tensor: Tensor) -> Tensor:
        return tensor[start:stop, copy].clone(memory_format=torch.contiguous_format)

    return Episode(
        obs=map_tensors(span, rollout.obs),
        action=map_tensors(span, rollout.action),
        reward=span(rollout.reward),
        final_obs=map_tensors(lambda obs: obs[stop - 1, copy].clone(), rollout.next_obs),
        terminated=bool(rollout.terminated[stop - 1, copy]),
    )

"""Collecting whole episodes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rl_mind._shared_core import ActT, AnyActorLike, ObsT, Tree, map_tensors, whole_number
from rl_mind.collectors._base import Collector, Step, gather
from rl_mind.collectors._groups import in_groups
from rl_mind.data import Episode, Rollout
from rl_mind.env import VecEnvLike
from rl_mind.env._stacked import members_of
from rl_mind.support import MixingError

DEFAULT_MAX_STEPS = 100_000
"""The length beyond which an episode is taken to be endless."""


class EpisodeCollector(Collector[ActT, ObsT]):
    """Collects whole episodes, for Monte Carlo methods. Every call starts fresh ones.

    It takes either reset mode. An episode that lasts longer than `max_steps` raises an error,
    rather than never returning.
    """

    _kind = "episodes"

    def __init__(
        self,
        env: VecEnvLike[Tree],
        actor: AnyActorLike[ActT, ObsT],
        *,
        max_steps: int = DEFAULT_MAX_STEPS,
    ) -> None:
        super().__init__(env, actor)
        self.max_steps = whole_number("max_steps", max_steps)

    @torch.no_grad()
    def collect(self, n_episodes: int, *, group: int = 1) -> list[Episode[ActT, ObsT]]:
        """Play `n_episodes`, shared out among the environments in advance.

        Taking the first episodes to finish would favour short ones. Here episode `k` is always
        played by environment `k % num_envs`, so the list, and any slice of it, is a fair sample.

        Args:
            n_episodes: How many to play in all.
            group: This many episodes in a row begin with the same seed, and so from one start.
                It must divide `n_episodes`. The seeds follow from the one that made the `VecEnv`.
        """
        n_episodes, group = whole_number("n_episodes", n_episodes), whole_number("group", group)
        self._check_members()
        if group > 1:
            return in_groups(self.env, self._play_episodes, n_episodes, group, self.steps)
        return self._play_episodes(n_episodes)

    def _play_episodes(self, n_episodes: int) -> list[Episode[ActT, ObsT]]:
        num_envs = self.env.num_envs
        starts = dict.fromkeys(range(min(num_envs, n_episodes)), 0)  # Of the episodes under way.
        spans, steps = {}, []
        self._forget()  # So that `_play` resets the environment.
        for time, step in enumerate(self._play(), 1):
            steps.append(step)
            done = step.outcome.done.tolist()
            for k in [k for k in starts if done[k % num_envs]]:
                spans[k] = slice(starts.pop(k), time)
                if k + num_envs < n_episodes:  # With next-step resets, one step only resets.
                    starts[k + num_envs] = time if self.env.same_step_reset else time + 1
            if not starts:
                break
            late = [k % num_envs for k, start in starts.items() if time - start >= self.max_steps]
            if late:
                raise endless_episode(late, self.max_steps)
        rollout = gather(steps)
        episodes = [_cut(rollout, spans[k], k % num_envs) for k in range(n_episodes)]
        for k in spans:  # In the order in which they ended.
            self.steps += len(episodes[k])
            row = episodes[k].cumulated_reward, len(episodes[k]), self.steps, k % num_envs
            self._tally.record(*row)
        return episodes

    def _check_members(self) -> None:
        if (members := members_of(self.env, self.actor)) > 1:
            raise MixingError(
                f"whole episodes differ in length, so they would mix the {members} seeds of this "
                "stack. Use a RolloutCollector, or train the seeds one by one."
            )

    def _tally_step(self, step: Step[ActT, ObsT], ended: Tensor) -> None:
        """An environment that is done plays on, so `collect` says which episodes count."""


class StackedEpisodeCollector(EpisodeCollector[ActT, ObsT]):
    """Also plays a stack of `S`, for a caller who knows that episode `k` is member `k % S`'s."""

    def _check_members(self) -> None:
        pass


def endless_episode(copies: Sequence[int], max_steps: int) -> RuntimeError:
    """The error for the environments numbered `copies`, whose episodes outlast `max_steps`."""
    return RuntimeError(
        f"the episode of sub-environment {copies[0]} has not ended after {max_steps} steps. Give "
        "it a time limit, as in VecEnv(..., max_episode_steps=500), or raise max_steps."
    )


def _cut(rollout: Rollout[ActT, ObsT], span: slice, index: int) -> Episode[ActT, ObsT]:
    """The episode that environment `index` played over `span`, in memory of its own."""
    own = map_tensors(lambda tensor: tensor[span, index].clone(), rollout)
    final_obs = map_tensors(lambda tensor: tensor[-1].clone(), own.next_obs)
    return Episode(own.obs, own.action, own.reward, final_obs, bool(own.terminated[-1]))

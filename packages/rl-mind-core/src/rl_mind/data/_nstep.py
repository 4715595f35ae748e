"""Transitions that span several steps."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic

import torch
from torch import Tensor

from rl_mind.core import TensorStruct
from rl_mind.core._actor import ActT, ActT_co, ObsT, ObsT_co
from rl_mind.core._checks import number_between, whole_number
from rl_mind.core._members import mark_members, members_in
from rl_mind.core._plain import StateDict, check_settings, from_plain, to_plain
from rl_mind.core._tree import copy_tree, join_trees, map_tensors
from rl_mind.data._batches import Rollout
from rl_mind.data._continuity import continues, cut_at_gaps, stop_of
from rl_mind.data._notes import check_rollout
from rl_mind.data._storage import beside


@dataclass(frozen=True)
class NStepTransitions(TensorStruct, Generic[ActT_co, ObsT_co]):
    """Transitions of `k <= n` steps. The learning target is `reward + discount * V(next_obs)`.

    Attributes:
        obs: `[N, ...]`.
        action: `[N, ...]`, the first of the `k` actions.
        reward: `[N]`, the discounted sum of the `k` rewards.
        next_obs: `[N, ...]`, `k` steps later. `k < n` where the episode ended sooner.
        terminated: `[N]`, true where nothing follows `next_obs`.
        discount: `[N]`, `gamma ** k`, or 0 where `terminated`.
    """

    obs: ObsT_co
    action: ActT_co
    reward: Tensor
    next_obs: ObsT_co
    terminated: Tensor
    discount: Tensor

    _essential_fields = ("discount",)


def n_step_transitions(
    rollout: Rollout[ActT, ObsT], n: int, gamma: float
) -> NStepTransitions[ActT, ObsT]:
    """One transition from each step of a `[T, B]` rollout, in the order of `flatten()`.

    Each stops at the end of its episode or of the rollout. For a stream of short rollouts,
    `NStepAccumulator` waits for the missing steps instead.
    """
    check_rollout(rollout)
    n, gamma = whole_number("n", n), number_between("gamma", gamma, 0, 1)
    steps, n_envs = rollout.terminated.shape
    done = cut_at_gaps(rollout).done
    column = torch.arange(n_envs, device=done.device)
    last = torch.arange(steps, device=done.device)[:, None].expand(steps, n_envs)
    reward = rollout.reward.to(torch.promote_types(rollout.reward.dtype, torch.float32), copy=True)
    discount = torch.full_like(reward, gamma)
    for _ in range(min(n, steps) - 1):
        goes_on = ~done[last, column] & (last < steps - 1)
        last = last + goes_on
        reward = torch.where(goes_on, reward + discount * rollout.reward[last, column], reward)
        discount = torch.where(goes_on, discount * gamma, discount)
    terminated = rollout.terminated[last, column]
    transitions = NStepTransitions(
        obs=map_tensors(Tensor.clone, rollout.obs),
        action=map_tensors(Tensor.clone, rollout.action),
        reward=reward,
        next_obs=map_tensors(lambda obs: obs[last, column], rollout.next_obs),
        terminated=terminated,
        discount=discount.masked_fill(terminated, 0),
    )
    flat = map_tensors(lambda tensor: tensor.flatten(0, 1), transitions)
    return mark_members(flat, members_in(rollout))


class NStepAccumulator(Generic[ActT, ObsT]):
    """Turns one collector's successive rollouts, however short, into n-step transitions.

    It holds back the last `n - 1` steps until it has seen what follows them.
    """

    _stop: int | None = None  # When the latest rollout ended, on its collector's clock.

    def __init__(self, n: int, gamma: float) -> None:
        self.n = whole_number("n", n)
        self.gamma = number_between("gamma", gamma, 0, 1)
        self._held: Rollout[ActT, ObsT] | None = None

    def push(self, rollout: Rollout[ActT, ObsT]) -> NStepTransitions[ActT, ObsT]:
        """Take the next `[T, B]` rollout, and return the transitions now complete (maybe none)."""
        check_rollout(rollout)
        stop, members, cut = stop_of(rollout), members_in(rollout), cut_at_gaps(rollout)
        if self._held is not None and len(rollout):
            held = beside(self._held, rollout)  # A checkpoint's steps are on the CPU.
            # Where the collector started afresh, the old episode counts as cut short.
            truncated = held.truncated.clone()
            truncated[-1] |= ~continues(held, self._stop, rollout)
            parts = [dataclasses.replace(held, truncated=truncated), cut]
            rollout = join_trees(torch.cat, parts, "Rollout")
        else:
            rollout = cut
        steps, n_envs = rollout.terminated.shape
        complete = max(steps - (self.n - 1), 0)
        transitions = n_step_transitions(rollout, self.n, self.gamma)[: complete * n_envs]
        if complete < steps:
            self._held = map_tensors(lambda tensor: tensor[complete:].detach().clone(), rollout)
            self._stop = stop
        return mark_members(transitions, members)

    def state_dict(self) -> StateDict:
        """The steps held back."""
        return {"n": self.n, "gamma": self.gamma, "held": to_plain(self._held), "stop": self._stop}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore an accumulator with the same `n` and `gamma`."""
        check_settings(self, state, n=self.n, gamma=self.gamma)
        self._held, self._stop = copy_tree(from_plain(state["held"])), state.get("stop")

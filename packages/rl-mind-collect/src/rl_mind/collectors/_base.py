"""The one loop that all collectors share: act, step, remember where the episodes stand."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

import torch
from torch import Tensor

from rl_mind._shared_core import (
    ActT,
    AnyActor,
    AnyActorLike,
    NotFiniteError,
    ObsT,
    Tree,
    as_recurrent,
    cleared_state,
    copy_tree,
    count_batch,
    first_state,
    join_trees,
    map_tensors,
    mark_members,
    named_tensors,
    recorded_dtype,
)
from rl_mind.collectors._foreign import guarded
from rl_mind.collectors._resumable import Resumable
from rl_mind.collectors._waiting import without_terminal
from rl_mind.core import TensorStruct
from rl_mind.data import Rollout
from rl_mind.env import EnvStep, VecEnvLike
from rl_mind.env._stacked import members_of

BatchT = TypeVar("BatchT")


@dataclass(frozen=True)
class Step(Generic[ActT, ObsT]):
    """One step of all `B` copies. Neither the actor nor the environment can reach its tensors.

    Attributes:
        obs: `[B, ...]`, what the actor saw.
        state: `[B, ...]`, what it remembered. Empty unless it is recurrent.
        action: `[B, ...]`, what it chose.
        outcome: What the environment answered.
        after_end: `[B]`, true where the step before ended an episode. With same-step resets, this
            step is then the first of a new episode. With next-step resets, it only resets.
    """

    obs: ObsT
    state: TensorStruct
    action: ActT
    outcome: EnvStep[ObsT]
    after_end: Tensor


class Collector(Resumable[ObsT], Generic[ActT, ObsT]):
    """Runs `actor(obs)` in `env`, under `no_grad`.

    Attributes:
        env: The environment. If anything else steps or resets it, fresh episodes start.
        actor: The actor. It may be replaced between calls.
        steps: The number of steps recorded so far.
    """

    _stack: tuple[object, object, int] = (None, None, 1)  # An env, an actor, and their members.

    def __init__(self, env: VecEnvLike[Tree], actor: AnyActorLike[ActT, ObsT]) -> None:
        super().__init__(cast("VecEnvLike[ObsT]", env))
        self.actor = cast("AnyActor[ActT, ObsT]", actor)

    def _play(self) -> Iterator[Step[ActT, ObsT]]:
        """Take steps for as long as the caller asks for them. Call it under `no_grad`."""
        # Adapted once, so that the loop needs no cases: a user's own environment class gets the
        # guarantees of a `VecEnv`, and a plain actor the interface of a recurrent one.
        env, actor = guarded(self.env, before_step=self._forget), as_recurrent(self.actor)
        initial_state = first_state(actor, env.num_envs)

        # `_recall` gives what `_remember` was last given, or `None` if those episodes cannot go on.
        if recalled := self._recall(initial_state):
            obs, state, ended = recalled
        else:
            obs, state = copy_tree(env.reset()), initial_state
            # With same-step resets, a fresh start is like the moment after an ending.
            ended = torch.full((env.num_envs,), bool(env.same_step_reset), device="cpu")
            self._tally.start(env.num_envs)
            self._remember(obs, state, ended)
        self._tally.steps = self.steps

        while True:
            # The actor works on copies, and we keep a copy: it may change or reuse its tensors.
            chosen, next_state = actor(copy_tree(obs), copy_tree(state))
            action = _checked_copy(chosen, env.num_envs)
            outcome = env.step(action.value)  # It only reads them, and returns new tensors.
            check_rewards(outcome.reward)
            step = Step(obs, state, action, outcome, after_end=ended.to(outcome.terminated.device))

            obs, ended = outcome.obs, outcome.done
            if not env.same_step_reset:
                obs = without_terminal(obs, ended, step.obs)
            # Where `obs` is the first of an episode, the actor must have forgotten the last one.
            begins = ended if env.same_step_reset else step.after_end
            state = cleared_state(actor, next_state, where=begins)
            self._tally_step(step, ended)
            self._remember(obs, state, ended)
            yield step

    def _marked(self, batch: BatchT) -> BatchT:
        """`batch`, which in a stack of seeds says so, for the blocks that would mix its rows."""
        if self._stack[0] is not self.env or self._stack[1] is not self.actor:
            self._stack = self.env, self.actor, members_of(self.env, self.actor)
        if (members := self._stack[2]) > 1:
            if not self.env.same_step_reset:  # Dropping a row would shift all later ones.
                raise ValueError("a stack needs same-step resets: make its env with stacked_env")
            count_batch()
        return mark_members(batch, members)

    def _tally_step(self, step: Step[ActT, ObsT], ended: Tensor) -> None:
        """Add the step to the returns that `pop_finished` will give."""
        only_resets = None if self.env.same_step_reset else step.after_end
        self._tally.add(step.outcome.reward, ended, only_resets)


def gather(
    steps: Sequence[Step[ActT, ObsT]], fn: Callable[[list[Tensor]], Tensor] = torch.stack
) -> Rollout[ActT, ObsT]:
    """The steps as one `[T, B, ...]` batch, or `[T * B, ...]` with `torch.cat`."""
    return Rollout(
        obs=join_trees(fn, [step.obs for step in steps], "obs"),
        action=join_trees(fn, [step.action for step in steps], "action"),
        reward=fn([step.outcome.reward for step in steps]),
        next_obs=join_trees(fn, [step.outcome.next_obs for step in steps], "next_obs"),
        terminated=fn([step.outcome.terminated for step in steps]),
        truncated=fn([step.outcome.truncated for step in steps]),
    )


def check_rewards(reward: Tensor) -> None:
    """Refuse a NaN among the rewards `[B]`, which would soon be in every weight."""
    if math.isnan(sum(rewards := reward.tolist())) and any(nan := [*map(math.isnan, rewards)]):
        raise NotFiniteError(
            f"copy {nan.index(True)} of the environment gave a reward of NaN. Repair the "
            "environment, or replace such rewards in a wrapper."
        )


def _checked_copy(action: ActT, copies: int) -> ActT:
    if not (isinstance(action, TensorStruct) and hasattr(action, "value")):
        raise TypeError(
            f"the actor's forward must return an Action, got {type(action).__name__}. "
            "Wrap the tensor: Action(value)."
        )
    for name, tensor in named_tensors(action, "action"):
        if name != "action.value" and tensor.shape[:1] != (copies,):  # The env checks `value`.
            raise ValueError(
                f"{name} must have one row for each of the {copies} copies, "
                f"got shape {tuple(tensor.shape)}"
            )
    return map_tensors(lambda tensor: tensor.to(recorded_dtype(tensor), copy=True), action)

"""The one loop that all collectors share: act, step, remember where the episodes stand.

The base class `Resumable` takes no part in it. It adds checkpoints and `pop_finished`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

import torch
from torch import Tensor

import rl_mind._shared_core as core
from rl_mind._shared_core import ActT, AnyActor, AnyActorLike, ObsT, Tree
from rl_mind.collectors._checks import check_rewards, checked_action, guarded
from rl_mind.collectors._resumable import Resumable
from rl_mind.collectors._sharing import position
from rl_mind.core import RecurrentActor, TensorStruct
from rl_mind.data import Rollout
from rl_mind.env import EnvStep, VecEnvLike
from rl_mind.env._backends._vendors import check_not_vector_env
from rl_mind.env._stacked import marked, members_of

BatchT = TypeVar("BatchT")


@dataclass(slots=True)
class Step(Generic[ActT, ObsT]):
    """One step of `B` parallel environments. Neither they nor the actor can reach its tensors.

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
        check_not_vector_env(env)
        self.env = cast("VecEnvLike[ObsT]", env)
        self.actor = cast("AnyActor[ActT, ObsT]", actor)
        self.steps = 0
        # Where the episodes stand between two calls: see `_remember`.
        self._current = self._state = self._ended = self._left_at = None

    def reset(self) -> None:
        """Make the next `collect` start fresh episodes."""
        self._forget()

    def _play(self) -> Iterator[Step[ActT, ObsT]]:
        """Take steps for as long as the caller asks for them. Call it under `no_grad`."""
        # Adapted once, so that the loop needs no cases. A `VecEnv` passes as it is, and what a
        # user's own class returns is checked and copied.
        env, actor = guarded(self.env, before_step=self._forget), self._chooser()
        initial_state = core.first_state(actor, env.num_envs)

        if recalled := self._recall(initial_state):
            obs, state, ended = recalled
        else:
            obs, state = core.copy_tree(env.reset()), initial_state
            # With same-step resets, a fresh start is like the moment after an ending.
            ended = torch.full((env.num_envs,), bool(env.same_step_reset), device="cpu")
            self._tally.start(env.num_envs)  # It adds up the returns for `pop_finished`.
            self._remember(obs, state, ended)
        self._tally.steps = self.steps

        while True:
            # The actor works on copies, and we keep a copy: it may change or reuse its tensors.
            chosen, next_state = actor(core.copy_tree(obs), core.copy_tree(state))
            action = checked_action(chosen, env.num_envs)
            outcome = env.step(action.value)  # It only reads them, and returns new tensors.
            check_rewards(outcome.reward)
            step = Step(obs, state, action, outcome, after_end=ended.to(outcome.terminated.device))

            obs, ended = outcome.obs, outcome.done
            if not env.same_step_reset:
                obs = without_terminal(obs, ended, step.obs)
            # Where `obs` is the first of an episode, the actor must have forgotten the last one.
            begins = ended if env.same_step_reset else step.after_end
            state = core.cleared_state(actor, next_state, where=begins)
            self._tally_step(step, ended)
            self._remember(obs, state, ended)
            yield step

    def _remember(self, obs: ObsT, state: TensorStruct, ended: Tensor) -> None:
        """Keep what the next step needs, and the environment's `position`: its count of moves."""
        self._forget()  # First, and `obs` last: an interruption in between gives fresh episodes.
        self._state, self._ended = state if _layout(state) else None, ended
        self._left_at = position(self.env, self)
        self._clock += 1  # It dates the rows of a rollout.
        self._current = obs

    def _recall(self, initial_state: TensorStruct) -> tuple[ObsT, TensorStruct, Tensor] | None:
        """What `_remember` was last given, or `None` if those episodes cannot go on."""
        moved = self._left_at != position(self.env, self)  # By an evaluator, say.
        # An actor that comes in mid-episode would remember nothing of its start.
        needs_memory = _layout(initial_state)
        if moved or (needs_memory and needs_memory != _layout(self._state)):
            self._forget()
        self._adopt_env()  # Another collector that shares it will now see that it has moved.
        if self._current is None:
            return None
        state = self._state if needs_memory and self._state is not None else initial_state
        if self._ended is None:  # The program has assigned `_obs`.
            self._ended = torch.zeros(self.env.num_envs, dtype=torch.bool, device="cpu")
        return self._current, state, self._ended

    def _chooser(self) -> RecurrentActor[ActT, TensorStruct, ObsT]:
        return core.as_recurrent(self.actor)

    def _forget(self) -> None:
        self._current = None

    def _marked(self, batch: BatchT) -> BatchT:
        """`batch`, which in a stack of seeds says so, for the blocks that would mix its rows."""
        if self._stack[0] is not self.env or self._stack[1] is not self.actor:
            self._stack = self.env, self.actor, members_of(self.env, self.actor)
        return marked(batch, self._stack[2], self.env.same_step_reset)

    def _tally_step(self, step: Step[ActT, ObsT], ended: Tensor) -> None:
        """Add the step to the returns that `pop_finished` will give."""
        only_resets = None if self.env.same_step_reset else step.after_end
        self._tally.add(step.outcome.reward, ended, only_resets)


def gather(steps: Sequence[Step[ActT, ObsT]]) -> Rollout[ActT, ObsT]:
    """The steps as one `[T, B, ...]` batch."""
    outcomes = [step.outcome for step in steps]
    return Rollout(
        obs=core.join_trees(torch.stack, [step.obs for step in steps], "obs"),
        action=core.join_trees(torch.stack, [step.action for step in steps], "action"),
        reward=torch.stack([outcome.reward for outcome in outcomes]),
        next_obs=core.join_trees(torch.stack, [x.next_obs for x in outcomes], "next_obs"),
        terminated=torch.stack([outcome.terminated for outcome in outcomes]),
        truncated=torch.stack([outcome.truncated for outcome in outcomes]),
    )


def without_terminal(obs: ObsT, ended: Tensor, previous: ObsT) -> ObsT:
    """`obs` `[B, ...]`, with the `previous` observation wherever it has `ended` `[B]`.

    With next-step resets, the action for such a row is ignored. But a terminal state may have no
    legal action, on which an actor would fail.
    """
    if not any(ended.tolist()):
        return obs

    def choose(pair: list[Tensor]) -> Tensor:
        return torch.where(ended.view(-1, *[1] * (pair[0].ndim - 1)), pair[0], pair[1])

    return core.join_trees(choose, [previous, obs], "obs")


def _layout(state: TensorStruct | None) -> list[tuple[str, torch.Size]]:
    """The names and shapes of the tensors in `state`. There are none for a plain actor."""
    if state is core.NO_MEMORY:
        return []
    return [(name, tensor.shape) for name, tensor in core.named_tensors(state)]

"""The stepping loop that all collectors share."""

from collections.abc import Mapping
from typing import Any, ClassVar, Generic, NamedTuple

import torch
from torch import Tensor

from rl_mind.collectors._sharing import claim, env_state, load_env_state, position
from rl_mind.core import Action, ActionT, TensorStruct
from rl_mind.core._actor import AnyActor
from rl_mind.core._plain import check_settings, from_plain, to_plain
from rl_mind.core._runner import cleared_state, first_state, is_recurrent
from rl_mind.core._tree import copy_tree, count_rows, join, map_tensors, named_tensors
from rl_mind.data import Rollout
from rl_mind.env import EnvStep, VecEnv, VecEnvLike


class Step(NamedTuple):
    """One step of all copies. Its tensors `[B, ...]` are out of reach of the actor and the env."""

    obs: Tensor
    action: Any
    outcome: EnvStep
    state: TensorStruct | None
    """What a recurrent actor was given with `obs`."""
    ended: Tensor | None
    """Where an episode ended on the step before. `None` for nowhere, or if nobody needs it."""


class Collector(Generic[ActionT]):
    """Runs `actor(obs)` in `env`, under `no_grad`.

    Attributes:
        env: The environment. If anything else steps or resets it, fresh episodes start.
        actor: The actor. It may be replaced between calls.
        steps: The number of steps recorded so far.
    """

    _kind: ClassVar[str]
    _drops_reset_steps: ClassVar[bool] = False

    def __init__(self, env: VecEnvLike, actor: AnyActor[ActionT]) -> None:
        self.env = env
        self.actor = actor
        self.steps = 0
        self._current: Tensor | None = None
        self._state: TensorStruct | None = None
        self._ended: Tensor | None = None
        self._left_at: object = None

    def reset(self) -> None:
        """Make the next `collect` start fresh episodes."""
        self._current = None

    @property
    def _obs(self) -> Tensor | None:
        """What to act on next. Programs assign `None` to force a reset, or `env.reset()`."""
        return self._current

    @_obs.setter
    def _obs(self, obs: Tensor | None) -> None:
        self._current, self._state, self._ended = copy_tree(obs), None, None
        self._adopt_env()

    def state_dict(self) -> dict[str, Any]:
        """The step count, the environment and the actor's memory, but not its weights."""
        return {
            "collector": self._kind,
            "steps": self.steps,
            "env": env_state(self.env),
            "obs": to_plain(self._current) if self._left_at == position(self.env, self) else None,
            "state": to_plain(self._state),
            "ended": self._ended,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on where the saved collector stopped."""
        check_settings(self, state, collector=self._kind)
        device = getattr(self.env, "device", "cpu")
        saved = [from_plain(state[key]) for key in ("obs", "state", "ended")]
        restored = [map_tensors(lambda x: x.to(device, copy=True), tree) for tree in saved]
        steps = state["steps"]
        load_env_state(self.env, state["env"])
        self.steps = steps
        self._current, self._state, self._ended = restored
        self._adopt_env()

    def after_load(self, objects: Mapping[str, object]) -> None:
        """Called by `checkpoint.load`: others that share the env restored it to the same point."""
        self._adopt_env()

    def _adopt_env(self) -> None:
        claim(self.env, self)
        self._left_at = position(self.env, self)

    def _resume(self) -> bool:
        """Get ready to step, with fresh episodes unless the last ones can go on. Say if fresh."""
        actor = self.actor
        memory = None
        if is_recurrent(actor):
            memory = first_state(actor, self.env.num_envs)
        fresh = (
            self._current is None
            or self._left_at != position(self.env, self)
            # An actor that comes in mid-episode would remember nothing of its start.
            or (memory is not None and _layout(memory) != _layout(self._state))
        )
        if fresh:
            self._current = None
            self._obs = self.env.reset()
        if fresh or memory is None:
            self._state = memory
        return fresh

    def _step(self) -> Step:
        """Act once in every copy. Call `_resume` first, and both under `no_grad`."""
        env, obs, state, ended = self.env, self._current, self._state, self._ended
        actor: Any = self.actor
        chosen: Any
        if obs is None:
            raise RuntimeError("the collector was reset in the middle of collect()")
        # The actor and the env get copies: they may change or reuse whatever they touch.
        if state is None:
            chosen = actor(copy_tree(obs))
        else:
            chosen, next_state = actor(copy_tree(obs), copy_tree(state))
        if not (isinstance(chosen, TensorStruct) and hasattr(chosen, "value")):
            raise TypeError(
                f"{type(actor).__name__}.forward must return an Action, got "
                f"{type(chosen).__name__}. Wrap the tensor: Action(value)."
            )
        action = copy_tree(chosen)
        if getattr(env.step, "__func__", None) is VecEnv.step:
            outcome = env.step(chosen.value)
        else:
            outcome = self._step_foreign(chosen.value)

        self._current, self._left_at = outcome.obs, position(env, self)
        if state is None and (env.same_step_reset or not self._drops_reset_steps):
            return Step(obs, action, outcome, None, None)
        some_ended = True in outcome.terminated.tolist() or True in outcome.truncated.tolist()
        self._ended = outcome.done if some_ended else None
        if state is not None:
            # With next-step resets, the new episode begins one step later.
            begins = self._ended if env.same_step_reset else ended
            self._state = cleared_state(actor, next_state, begins)
        return Step(obs, action, outcome, state, ended)

    def _step_foreign(self, actions: Tensor) -> EnvStep:
        obs, self._current = self._current, None  # If it raises, we cannot know whether it moved.
        given = self.env.step(copy_tree(actions))
        outcome = EnvStep(
            given.obs, given.next_obs, given.reward, given.terminated.bool(), given.truncated.bool()
        )
        if count_rows(outcome) != count_rows(obs) or outcome.reward.ndim != 1:
            raise ValueError(
                f"step must give one row per copy, with [{self.env.num_envs}] rewards and flags; "
                f"got {outcome!r}"
            )
        return copy_tree(outcome)


def gather(steps: list[Step], fn: Any = torch.stack) -> Rollout[Any]:
    """The steps as one `[T, B, ...]` batch, or `[T * B, ...]` with `torch.cat`."""
    outcomes = [step.outcome for step in steps]
    rollout = Rollout(
        obs=join(fn, [step.obs for step in steps], "obs"),
        action=join(fn, [step.action for step in steps], "action"),
        reward=fn([outcome.reward for outcome in outcomes]),
        next_obs=join(fn, [outcome.next_obs for outcome in outcomes], "next_obs"),
        terminated=fn([outcome.terminated for outcome in outcomes]),
        truncated=fn([outcome.truncated for outcome in outcomes]),
    )
    check_action_rows(steps[0])
    return rollout


def check_action_rows(step: Step) -> None:
    """Refuse an action with a field, such as `log_prob`, that lacks one row per copy."""
    if type(step.action) is Action:
        return  # The environment has checked its only field.
    copies = step.outcome.reward.shape[0]
    for name, tensor in named_tensors(step.action, "action"):
        if tensor.ndim == 0 or tensor.shape[0] != copies:
            raise ValueError(
                f"{name} must have one row for each of the {copies} copies, "
                f"got shape {tuple(tensor.shape)}"
            )


def _layout(state: TensorStruct | None) -> list[tuple[str, torch.Size]]:
    return [(name, tensor.shape) for name, tensor in named_tensors(state)]

"""The sync back end: real environments, stepped one after another in this process."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from rl_mind._shared_core import StateDict
from rl_mind.env._backends._layout import batch_rows, merge_infos, snapshot, split_reset_mask
from rl_mind.env._backends._protocol import BackendName, Batch, Info, Outcome, Seeds
from rl_mind.env._backends._replay import ReplayableEnv
from rl_mind.env._recipe import Recipe


class SyncCopies:
    """The copies numbered `indices`. `on_copy` hears of each one before it runs."""

    name: BackendName = "sync"

    def __init__(
        self, recipe: Recipe, indices: range, on_copy: Callable[[int], None] | None = None
    ) -> None:
        self._indices, self._on_copy = indices, on_copy
        self._copies: list[ReplayableEnv] = []
        self._simulator_state: StateDict | None = None
        self._inherited_info: Info | None = None
        try:
            for index in indices:
                env = self._run(index, recipe.make)
                self._copies.append(ReplayableEnv(env, recipe.same_step_reset))
            self.envs = [copy.env for copy in self._copies]
            self._check_alike()
        except BaseException:
            self.close()
            raise
        first = self.envs[0]
        self.single_observation_space = first.observation_space
        self.single_action_space = first.action_space
        self.metadata = dict(first.metadata)
        self.render_mode = first.render_mode
        self._action_space = batch_space(first.action_space, len(indices))

    def reset(self, *, seed: Seeds, options: Info | None) -> tuple[Batch, Info]:
        options, mask = split_reset_mask(options, len(self._copies))
        return self.reset_some(seed, options, mask), self.last_info()

    def reset_some(self, seeds: Seeds, options: Info | None, mask: Sequence[bool]) -> Batch:
        """Reset the copies where `mask` is true, and return the observations of all."""
        self._prepare_move()
        for index, copy, seed, chosen in zip(self._indices, self._copies, seeds, mask, strict=True):
            copy.info = {}
            if chosen:
                self._run(index, copy.reset, seed, options)
        return batch_rows(self.single_observation_space, [copy.obs for copy in self._copies])

    def advance(self, actions: Batch) -> Outcome:
        self._prepare_move()
        rows = iterate(self._action_space, snapshot(actions))
        outcomes = []
        for index, copy, action in zip(self._indices, self._copies, rows, strict=True):
            outcomes.append(self._run(index, copy.step, action))
        reward, terminated, truncated = zip(*outcomes, strict=True)
        obs = batch_rows(self.single_observation_space, [copy.obs for copy in self._copies])
        if any(terminated) or any(truncated):
            next_obs = batch_rows(
                self.single_observation_space, [copy.next_obs for copy in self._copies]
            )
        else:
            next_obs = snapshot(obs)
        return obs, next_obs, np.array(reward), np.array(terminated), np.array(truncated)

    def infos(self) -> list[Info]:
        """The last info of each copy."""
        return [copy.info for copy in self._copies]

    def last_info(self) -> Info:
        return self._inherited_info or merge_infos(self.infos())

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """Each copy's attribute `name`; called with the arguments if it is a method."""
        results = []
        for index, env in zip(self._indices, self.envs, strict=True):
            found = self._run(index, env.get_wrapper_attr, name)
            if callable(found):
                found = self._run(index, functools.partial(found, *args, **kwargs))
            results.append(found)
        return results

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        for env, value in zip(self.envs, values, strict=True):
            env.set_wrapper_attr(name, value)

    def real_copies(self, recipe: Recipe, *, started: bool) -> Self:
        return self

    def new_copies(self, recipe: Recipe) -> "SyncCopies":
        return SyncCopies(recipe, self._indices)

    def take_over(
        self,
        awaiting_reset: Sequence[bool],
        obs: Iterable[object],
        info: Info | None,
        simulator_state: StateDict | None,
    ) -> None:
        """Carry on from a simulator, which has written its state into `envs`."""
        for copy, waiting in zip(self._copies, awaiting_reset, strict=True):
            copy.awaiting_reset = bool(waiting)
        for copy, own in zip(self._copies, obs, strict=False):
            copy.obs = own
        self._inherited_info = info
        # Episodes under way have no recorded start, so a replay begins from this state.
        self._simulator_state = snapshot(simulator_state)

    def state_dict(self) -> StateDict:
        copies = [copy.state_dict() for copy in self._copies]
        if all(copy["current"]["start"] for copy in copies):
            self._simulator_state = None
        return {"simulator": self._simulator_state, "copies": copies}

    def replay(self, states: Sequence[Mapping[str, Any]]) -> None:
        """Bring new copies to the points saved under `"copies"`."""
        for index, copy, state in zip(self._indices, self._copies, states, strict=True):
            try:
                self._run(index, copy.replay, state)
            except Exception as error:  # An environment that is led astray may raise anything.
                raise ValueError(
                    f"copy {index} of the environment cannot be restored: {error}. For that it "
                    "must be built as when saved and not edited since, draw only from np_random, "
                    "and keep nothing from earlier episodes (as NormalizeObservation does)."
                ) from error

    def lost_state_when_pickled(self) -> bool:
        return any(copy.lost_state_when_pickled() for copy in self._copies)

    def close(self) -> None:
        for copy in self._copies:
            copy.env.close()

    def _prepare_move(self) -> None:
        self._inherited_info = None
        for copy, env in zip(self._copies, self.envs, strict=True):
            copy.env = env  # Users may have wrapped it: `gym_env.envs[i] = Wrapper(...)`.

    def _run(self, index: int, action: Callable[..., Any], *arguments: Any) -> Any:
        if self._on_copy is not None:
            self._on_copy(index)
        try:
            return action(*arguments)
        except Exception as error:
            error.add_note(f"Raised by copy {index} of the environment.")
            raise

    def _check_alike(self) -> None:
        if len({id(env.unwrapped) for env in self.envs}) < len(self.envs):
            raise ValueError("the factory returned one environment twice: make a new one each time")
        first = self.envs[0]
        for index, env in zip(self._indices, self.envs, strict=True):
            check_same_spaces(
                index,
                (first.observation_space, first.action_space),
                (env.observation_space, env.action_space),
            )


def check_same_spaces(index: int, expected: tuple[Any, ...], found: tuple[Any, ...]) -> None:
    """Refuse a copy whose observation and action spaces differ from the first copy's."""
    if found != expected:
        raise ValueError(
            f"all copies must have the same spaces, but copy {index} has {found} and another "
            f"has {expected}"
        )

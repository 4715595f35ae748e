"""The sync back end, but for its stepping: building, reaching and saving real environments."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from gymnasium.vector.utils import batch_space

from rl_mind._shared_core import StateDict
from rl_mind.env._backends._in_turn import InTurn
from rl_mind.env._backends._layout import snapshot
from rl_mind.env._backends._protocol import BackendName, Info
from rl_mind.env._backends._replay import ReplayableEnv
from rl_mind.env._recipe import Recipe


class SyncCopies(InTurn):
    """The environments numbered `indices`. `on_copy` hears of each one before it runs."""

    name: BackendName = "sync"

    def __init__(
        self, recipe: Recipe, indices: range, on_copy: Callable[[int], None] | None = None
    ) -> None:
        self._indices, self._on_copy = indices, on_copy
        self._copies: list[ReplayableEnv] = []
        self._simulator_state: StateDict | None = None
        self._inherited_info = None
        try:
            for index in indices:
                env = self._run(index, recipe.make)
                self._copies.append(ReplayableEnv(env, recipe.same_step_reset))
            self.envs = [copy.env for copy in self._copies]
            if len({id(env.unwrapped) for env in self.envs}) < len(self.envs):
                raise ValueError(
                    "the factory returned one environment twice: make a new one each time"
                )
            check_same_spaces(indices, [(x.observation_space, x.action_space) for x in self.envs])
        except BaseException:
            self.close()
            raise
        first = self.envs[0]
        self.single_observation_space = first.observation_space
        self.single_action_space = first.action_space
        self.metadata = dict(first.metadata)
        self.render_mode = first.render_mode
        self._action_space = batch_space(first.action_space, len(indices))

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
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
        for index, copy, state in zip(self._indices, self._copies, states, strict=True):
            try:
                self._run(index, copy.replay, state)
            except Exception as error:  # An environment that is led astray may raise anything.
                raise ValueError(
                    f"sub-environment {index} cannot be restored: {error}. For that it "
                    "must be built as when saved and not edited since, draw only from np_random, "
                    "and keep nothing from earlier episodes (as NormalizeObservation does)."
                ) from error

    def lost_state_when_pickled(self) -> bool:
        return any(copy.lost_state_when_pickled() for copy in self._copies)

    def close(self) -> None:
        for copy in self._copies:
            copy.env.close()


def check_same_spaces(indices: Sequence[int], spaces: Sequence[tuple[object, object]]) -> None:
    for index, own in zip(indices, spaces, strict=True):
        if own != spaces[0]:
            raise ValueError(
                f"all environments must have the same spaces, but sub-environment {index} has "
                f"{own} and another has {spaces[0]}"
            )

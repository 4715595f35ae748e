"""What a collector reports and saves: its finished episodes, and where the others stand."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic

from torch import Tensor

import rl_mind._shared_core as core
from rl_mind._shared_core import ObsT, StateDict, Tree
from rl_mind.collectors._finished import FinishedEpisodes, Tally
from rl_mind.collectors._sharing import claim, env_state, last_user, load_env_state, position
from rl_mind.core import TensorStruct
from rl_mind.env import VecEnvLike


class Resumable(Generic[ObsT]):
    """Gives a `Collector` its `pop_finished`, `state_dict` and `load_state_dict`."""

    env: VecEnvLike[ObsT]
    steps: int
    _kind: ClassVar[str]
    _current: ObsT | None
    _state: TensorStruct | None
    _ended: Tensor | None
    _left_at: object
    _clock = 0  # Counts every step and every fresh start.

    def pop_finished(self) -> FinishedEpisodes:
        """The episodes that have ended since the last call: at most the latest 100,000.

        An episode that a fresh start breaks off has not ended, and is left out.
        """
        return self._tally.pop()

    def state_dict(self) -> StateDict:
        """The counts, the environment and the actor's memory, but not its weights."""
        return {
            "collector": self._kind,
            "steps": self.steps,
            "clock": self._clock,
            "env": env_state(self.env),
            "obs": core.to_plain(self._current)
            if self._left_at == position(self.env, self)
            else None,
            "state": core.to_plain(self._state),
            "ended": self._ended,
            "tally": self._tally.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on where the saved collector stopped."""
        core.check_settings(self, state, collector=self._kind)
        device = getattr(self.env, "device", "cpu")
        saved = [core.from_plain(state[key]) for key in ("obs", "state", "ended")]
        restored = [core.map_tensors(lambda x: x.to(device, copy=True), tree) for tree in saved]
        steps, tally = state["steps"], Tally()
        if "tally" in state:
            tally.load_state_dict(state["tally"])
        if not load_env_state(self.env, state["env"]):
            restored[0] = None
        self.steps, self._clock, self._tally = steps, state.get("clock", 0), tally
        self._current, self._state, self._ended = restored
        self._adopt_env()

    def after_load(self, objects: Mapping[str, object]) -> None:
        """Called by `checkpoint.load`: others that share the env restored it to the same point."""
        self._adopt_env()

    @functools.cached_property
    def _tally(self) -> Tally:
        return Tally()  # Made on first use, since an older pickle has none.

    def _adopt_env(self) -> None:
        claim(self.env, self)
        self._left_at = position(self.env, self)

    @property
    def _obs(self) -> ObsT | None:
        """What to act on next. Programs assign `None` to force a reset, or `env.reset()`."""
        return self._current

    @_obs.setter
    def _obs(self, obs: ObsT | None) -> None:
        self._current, self._state, self._ended = core.copy_tree(obs), None, None
        self._clock += 1
        self._tally.start(self.env.num_envs)
        self._adopt_env()


def is_collecting(env: VecEnvLike[Tree]) -> bool:
    """Whether the last to claim `env` was a collector, which still exists."""
    return isinstance(last_user(env), Resumable)


def watch_finished(collector: Resumable[Any]) -> Callable[[], FinishedEpisodes]:
    """A second `pop_finished` for `collector`, from now on, which takes nothing from its own."""
    seen = collector._tally.count

    def pop() -> FinishedEpisodes:
        nonlocal seen
        episodes = collector._tally.since(min(seen, collector._tally.count))
        seen = collector._tally.count
        return episodes

    return pop

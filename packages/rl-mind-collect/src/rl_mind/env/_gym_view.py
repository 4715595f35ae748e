"""`VecEnv.gym_env`: the same environments, as a Gymnasium vector environment."""

import copy
from typing import Any, cast

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate

from rl_mind.env._backends._layout import snapshot
from rl_mind.env._backends._protocol import Copies, Info
from rl_mind.env._backends._simulator import Simulator, final_observations
from rl_mind.env._backends._sync import SyncCopies
from rl_mind.env._backends._vendors import is_a
from rl_mind.env._backends._wrapped import Endings, Wrapped
from rl_mind.env._direct import MOVES
from rl_mind.env._engine import Engine
from rl_mind.env._recipe import Env


class GymView(VectorEnv[Any, Any, Any]):
    """Has the methods of `SyncVectorEnv`. Some swap a simulator for real environments."""

    _endings: Endings | None = None  # Of the last step, for `Wrapped` to compare with.

    def __init__(self, engine: Engine) -> None:
        backend = engine.backend
        self._engine = engine
        self.num_envs = engine.num_envs
        self.spec = engine.recipe.spec
        self.autoreset_mode = engine.recipe.autoreset_mode
        self.metadata = {**backend.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = backend.render_mode
        self.single_observation_space = backend.single_observation_space
        self.single_action_space = backend.single_action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    @property
    def envs(self) -> list[Env]:
        """The live environments, each with its wrappers."""
        copies = self._real_envs()
        if not isinstance(copies, SyncCopies):
            raise RuntimeError(
                f'with backend="{copies.name}" the environments live in other processes, or in '
                'another library. Use gym_env.call, get_attr and set_attr, or backend="sync".'
            )
        for env in copies.envs:
            self._engine.direct_moves.watch(env)
        return copies.envs

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        return self._engine.reset(seed, options)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        space = self.action_space
        if not isinstance(space, spaces.Dict | spaces.Tuple):
            actions = np.asarray(actions)
            usual = actions.shape == space.shape and actions.dtype == space.dtype
            # Simulators trust their input. Real environments take anything else in their own way.
            if not usual or not (isinstance(space, spaces.Box) or actions in space):
                self._real_envs()
        obs, _, reward, terminated, truncated = self._engine.advance(actions)
        info, self._endings = self._engine.backend.last_info(), None
        if self.autoreset_mode is AutoresetMode.SAME_STEP and "final_obs" in info:
            rows = list(iterate(self.observation_space, obs))
            self._endings = {
                index: (snapshot(rows[index]), final, snapshot(final))
                for index, final in final_observations(info, terminated | truncated).items()
            }
        return obs, reward, terminated, truncated, info

    def _real_envs(self) -> Copies:
        """The back end, after a simulator has handed its state over to real environments."""
        engine = self._engine
        if isinstance(engine.backend, Simulator):
            engine.switch_to(engine.backend.real_copies(engine.recipe, started=engine.ready))
        return cast(Copies, engine.backend)

    def _last_endings(self) -> Endings:
        return self._endings or {}

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of every environment, or read an attribute."""
        self._engine.direct_moves.count += name in MOVES
        return tuple(self._real_envs().call(name, args, kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of every environment."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of every environment: to one value, or to a list or tuple of them."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"expected one value or {self.num_envs}, got {len(values)}")
        self._real_envs().set_attr(name, values)

    def close_extras(self, **kwargs: Any) -> None:
        self._engine.backend.close()


def engine_behind(vector_env: VectorEnv[Any, Any, Any], view: GymView) -> Engine:
    """The engine that steps `vector_env`, which is `view` or, usually, a wrapper around it."""
    if vector_env is view:
        return view._engine
    layer = vector_env
    while vector_env.unwrapped is view and isinstance(layer, VectorWrapper):
        if is_a(layer, "ArrayConversion"):
            raise TypeError(
                f"gym_env must give NumPy arrays: leave out {type(layer).__name__}, as VecEnv "
                "makes the tensors itself"
            )
        layer = layer.env
    engine = copy.copy(view._engine)
    engine.direct_moves = view._engine.direct_moves
    engine.backend = Wrapped(vector_env, view.autoreset_mode, view._last_endings)
    return engine

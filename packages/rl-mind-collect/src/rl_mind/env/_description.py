"""What a `VecEnv` says about its environments: their spaces, their sizes and their last info."""

import math
from functools import cached_property
from typing import Any, Literal, cast

import torch
from gymnasium import Space, spaces

from rl_mind.env._backends._protocol import BackendName, Info
from rl_mind.env._engine import Engine
from rl_mind.env._gym_view import GymView
from rl_mind.env._recipe import Env, EnvSource, GymVectorEnv
from rl_mind.env._states import tuple_sizes


class DescribedEnv:
    """Gives a `VecEnv` the attributes that describe it. A subclass may assign the cached ones."""

    env_name: EnvSource
    num_envs: int
    _engine: Engine
    _view: GymView
    _gym_env: GymVectorEnv
    _output_device: torch.device
    _info_withheld_at: int | None = None

    def __repr__(self) -> str:
        return f"VecEnv({self.env_name!r}, {self.num_envs}, backend={self.backend!r})"

    @cached_property
    def observation_space(self) -> Space[Any]:
        """One environment's observation space."""
        return self._gym_env.single_observation_space

    @cached_property
    def action_space(self) -> Space[Any]:
        """One environment's action space."""
        return self._gym_env.single_action_space

    @cached_property
    def device(self) -> torch.device:
        """Where the returned tensors are."""
        return self._output_device

    @property
    def backend(self) -> BackendName:
        """How the environments are stepped now: `"batched"`, `"sync"`, `"async"` or `"native"`."""
        return self._view._engine.backend.name

    @property
    def info(self) -> Info:
        """The info of the last step or reset, in Gymnasium's vector layout."""
        if self._info_withheld_at == self._engine.moves:
            raise RuntimeError(
                "most environments have gone on to other episodes, so env.info is not that of the "
                "ones just evaluated. Give the evaluator info_keys=[...] in place of this metric."
            )
        return self._engine.backend.last_info() if self._engine.ready else {}

    @property
    def gym_unwrapped(self) -> tuple[Any, ...]:
        """The live environments, without wrappers. Reading it turns `"batched"` into `"sync"`."""
        return tuple(env.unwrapped for env in cast(GymView, self._gym_env.unwrapped).envs)

    def make_copy(self, *, render_mode: str | None = None) -> Env:
        """A new Gymnasium environment, built and wrapped like the parallel ones."""
        return self._engine.recipe.make(render_mode)

    @property
    def observation_dim(self) -> int:
        """The number of values in one Box observation."""
        return self._size("observation_dim", "observation")

    @property
    def n_states(self) -> int:
        """The number of observations of a Discrete space, or of a Tuple of them."""
        return self._size("n_states", "observation")

    @property
    def action_dim(self) -> int:
        """The number of values in one Box action."""
        return self._size("action_dim", "action")

    @property
    def n_actions(self) -> int:
        """The number of Discrete actions."""
        return self._size("n_actions", "action")

    @property
    def is_continuous(self) -> bool:
        """Whether actions come from a Box."""
        return isinstance(self.action_space, spaces.Box)

    def _size(self, name: str, side: Literal["observation", "action"]) -> int:
        """The attribute `name`, if it is the one that applies to the space on that `side`."""
        space = self.action_space if side == "action" else self.observation_space
        applies, size = f"{side}_space", 0
        if isinstance(space, spaces.Box):
            applies, size = f"{side}_dim", math.prod(space.shape)
        elif isinstance(space, spaces.Discrete):
            applies, size = ("n_actions" if side == "action" else "n_states"), int(space.n)
        elif side == "observation" and (sizes := tuple_sizes(space)):
            applies, size = "n_states", math.prod(sizes)
        if name != applies:
            raise TypeError(
                f"{name} does not apply to {self._engine.recipe.label}, whose {side} space is "
                f"{space}. Use {applies}."
            )
        return size

"""`VecEnv`: the torch side of a vector environment. Tensors become arrays, and arrays tensors.

Its bases take no part in a step. One adds attributes such as `n_actions`, and the other
`state_dict` and `load_state_dict`.
"""

from collections.abc import Sequence
from typing import Any, Generic, Literal, Self, cast

import torch

from rl_mind._shared_core import ObsT, ObsT_co, Tree, map_tensors
from rl_mind.env._actions import action_converter
from rl_mind.env._backends._making import checked_num_envs, make_backend
from rl_mind.env._backends._protocol import Info
from rl_mind.env._backends._vendors import chosen_same_step
from rl_mind.env._description import DescribedEnv
from rl_mind.env._engine import Engine, Seed, seeds_per_env
from rl_mind.env._gym_view import GymView, engine_behind
from rl_mind.env._info import InfoKeys, InfoReader, WithInfo
from rl_mind.env._interface import EnvStep
from rl_mind.env._observations import KeepDtype, as_floats, observation_converter
from rl_mind.env._recipe import EnvSource, GivenVector, GymVectorEnv, Recipe, Wrapper
from rl_mind.env._saving import SavedEnv


class VecEnv(DescribedEnv, SavedEnv, Generic[ObsT_co]):
    """`num_envs` parallel Gymnasium environments, which step together and reset themselves.

    | Space | Tensor |
    |---|---|
    | Box, MultiBinary, MultiDiscrete | `[B, *shape]`; observations are float32 |
    | Discrete | long `[B]`, counted from 0 whatever its `start` |
    | Tuple of Discrete | long `[B, k]` |
    | Dict | a struct with a field per key |
    | any other Tuple | a struct with the fields `item_0`, `item_1`... |

    Observations and rewards are float64 if that is torch's default dtype.

    Args:
        env_name: A Gymnasium id, or a function that makes one environment.
        num_envs: The number of parallel environments, `B`.
        seed: For the first reset. Environment `i` gets `seed + i`, or `seed[i]` from a list.
        same_step_reset: If true, the step that ends an episode also starts the next. If false,
            the step after it ignores its action and starts the next.
        wrappers: Applied to each environment, the last outermost.
        backend: `"auto"` takes a batched simulator when one gives exactly the same numbers, else
            `"sync"`, which steps real environments in turn. `"async"` uses worker processes.
        device: Where the returned tensors go.
        keep_dtype: Keep the observation space's dtype, so that uint8 images stay uint8. With
            `"images"`, only images keep theirs.
        num_workers: For `"async"`. By default one per core.
        worker_timeout: For `"async"`: the seconds to wait for a worker, or `None` for ever.
        **kwargs: For `gymnasium.make`, or for the function.
    """

    _members = 1  # The number of seeds, if `stacked_env` has made it.

    def __init__(
        self,
        env_name: EnvSource,
        num_envs: int,
        seed: Seed = None,
        same_step_reset: bool = False,
        wrappers: Sequence[Wrapper] = (),
        *,
        backend: Literal["auto", "batched", "sync", "async"] = "auto",
        device: torch.device | str = "cpu",
        keep_dtype: KeepDtype = False,
        num_workers: int | None = None,
        worker_timeout: float | None = 60.0,
        **kwargs: Any,
    ) -> None:
        if callable(wrappers):
            raise TypeError(f"wrappers must be a list: pass wrappers=[{wrappers!r}]")
        self.env_name = env_name
        self.num_envs = checked_num_envs(num_envs)
        self.same_step_reset = bool(same_step_reset)
        self.wrappers = tuple(wrappers)
        self.env_kwargs = kwargs
        self.keep_dtype = keep_dtype
        self._output_device = torch.device(device)
        self._seeds = seeds_per_env(seed, self.num_envs)
        self._seeded = self._closed = False

        recipe = Recipe(env_name, self.wrappers, kwargs, self.same_step_reset)  # How to make one.
        chosen = make_backend(recipe, self.num_envs, backend, num_workers, worker_timeout)
        self._engine = Engine(recipe, self.num_envs, chosen)
        self._view = GymView(self._engine)  # What `gym_env` gives.
        try:
            self._step_through(self._view)
        except TypeError:  # A space has no tensor form.
            self._view.close()
            raise

    @classmethod
    def from_vector(
        cls,
        envs: GymVectorEnv,
        *,
        seed: Seed = None,
        same_step_reset: bool | None = None,
        keep_dtype: KeepDtype = False,
        device: torch.device | str = "cpu",
    ) -> Self:
        """Take over a `gymnasium.make_vec` result, ale-py's `AtariVectorEnv` or an EnvPool.

        By default it resets as `envs` does. `same_step_reset=True` also works over next-step
        resets, if `envs` can reset single sub-environments and has no wrapper. The other arguments
        are `VecEnv`'s. Unless `envs` has a `state_dict`, a checkpoint resumes with fresh episodes.
        """
        same_step, source = chosen_same_step(envs, same_step_reset), GivenVector(envs)
        env = cls(source, envs.num_envs, seed, same_step, keep_dtype=keep_dtype, device=device)
        env.env_name = source.label
        return env

    def observe_info(self: "VecEnv[ObsT]", keys: InfoKeys) -> "VecEnv[WithInfo[ObsT]]":
        """Make every observation a `WithInfo` with these `keys` of `info`, and return this env.

        An observation has the info of the reset or the step that gave it. For a key that some of
        those lack, give a default, as in `{"is_success": False}`.
        """
        self._info_reader = InfoReader(keys)
        self._engine.moves += 1  # A collector may hold an observation of the old kind.
        return cast("VecEnv[WithInfo[ObsT]]", self)

    def reset(self, *, seed: Seed = None, options: Info | None = None) -> ObsT_co:
        """Start an episode in every environment, and return the observations `[B, ...]`."""
        self._check_open()
        if seed is None and not self._seeded:
            seed = self._seeds
        arrays, info = self._engine.reset(seed, options)
        self._seeded = True
        obs = self._to_tensors(arrays)
        if self._info_reader is not None:  # After `observe_info`.
            obs = self._info_reader.with_info(obs, info, self.num_envs)
        return cast(ObsT_co, map_tensors(lambda tensor: tensor.to(self._output_device), obs))

    def step(self, actions: Tree) -> EnvStep[ObsT_co]:
        """Apply `actions` `[B, ...]`. Unfit ones raise before any environment steps.

        The actions are neither kept nor changed, and the result shares memory with nothing.
        """
        self._check_open()
        arrays = self._to_arrays(actions)  # Checks their shape and their range.
        obs, next_obs, reward, terminated, truncated = self._engine.advance(arrays)
        step: EnvStep[ObsT_co] = EnvStep(
            obs=self._to_tensors(obs),
            next_obs=self._to_tensors(next_obs),
            reward=torch.from_numpy(as_floats(reward, "a reward")),
            terminated=torch.from_numpy(terminated),
            truncated=torch.from_numpy(truncated),
        )
        if self._info_reader is not None:
            info = self._engine.backend.last_info()
            step = self._info_reader.with_infos(step, info, self.same_step_reset)
        return step if self._output_device.type == "cpu" else step.to(self._output_device)

    def close(self) -> None:
        """Release the environments and any workers. Leaving a `with` block does this."""
        if not self._closed:
            self._closed = True
            self._engine.backend.close()
            self._gym_env.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def gym_env(self) -> Any:
        """The same environments as a Gymnasium vector environment, with `SyncVectorEnv`'s methods.

        Assign a vector wrapper around it to step through that wrapper.
        """
        return self._gym_env

    @gym_env.setter
    def gym_env(self, vector_env: GymVectorEnv) -> None:
        if getattr(vector_env, "num_envs", None) != self.num_envs:
            raise ValueError(f"gym_env must be a vector env of {self.num_envs}, got {vector_env!r}")
        self._step_through(vector_env)
        for cached in ("observation_space", "action_space"):  # A wrapper may have others.
            vars(self).pop(cached, None)

    def _step_through(self, vector_env: GymVectorEnv) -> None:
        """Make the two converters for its spaces. The engine changes only for a user's wrapper."""
        to_tensors = observation_converter(vector_env.single_observation_space, self.keep_dtype)
        self._to_arrays = action_converter(vector_env.single_action_space, self.num_envs)
        self._to_tensors, self._gym_env = to_tensors, vector_env
        self._engine = engine_behind(vector_env, self._view)

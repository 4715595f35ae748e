"""`VecEnv`: the torch side of a vector environment."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, Self, cast

import torch
from gymnasium import Space, spaces

from rl_mind._shared_core import (
    ObsT,
    ObsT_co,
    StateDict,
    Tree,
    check_memory,
    check_settings,
    map_tensors,
    whole_number,
)
from rl_mind.env._actions import action_converter
from rl_mind.env._arguments import numeric_arguments, other_arguments
from rl_mind.env._backends._choice import make_backend
from rl_mind.env._backends._protocol import BackendName, Info
from rl_mind.env._backends._restoring import saved_state
from rl_mind.env._backends._vendors import chosen_same_step
from rl_mind.env._engine import Engine, Seed, seeds_per_copy
from rl_mind.env._gym_view import GymView, engine_behind
from rl_mind.env._info import InfoKeys, InfoReader, WithInfo
from rl_mind.env._interface import EnvStep
from rl_mind.env._observations import KeepDtype, as_floats, observation_converter
from rl_mind.env._overridable import overridable_property
from rl_mind.env._recipe import Env, EnvSource, GivenVector, GymVectorEnv, Recipe, Wrapper


class VecEnv(Generic[ObsT_co]):
    """`num_envs` copies of a Gymnasium environment that step together and reset themselves.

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
        num_envs: The number of copies, `B`.
        seed: For the first reset. Copy `i` gets `seed + i`, or `seed[i]` from a list.
        same_step_reset: If true, the step that ends an episode also starts the next. If false,
            the step after it ignores its action and starts the next.
        wrappers: Applied to each copy, the last outermost.
        backend: `"auto"` takes a batched simulator when one gives exactly the same numbers, else
            `"sync"`, which steps real copies in turn. `"async"` steps them in worker processes.
        device: Where the returned tensors go.
        keep_dtype: Keep the observation space's dtype, so that uint8 images stay uint8. With
            `"images"`, only images keep theirs.
        num_workers: For `"async"`. By default one per core.
        worker_timeout: For `"async"`: the seconds to wait for a worker, or `None` for ever.
        **kwargs: For `gymnasium.make`, or for the function.

    Attributes:
        observation_space: One copy's observation space.
        action_space: One copy's action space.
        backend: How the copies are stepped now: `"batched"`, `"sync"`, `"async"` or `"native"`.
        device: Where the returned tensors are.
        info: The info of the last step or reset, in Gymnasium's vector layout.
    """

    _info_reader: InfoReader | None = None
    _info_withheld_at: int | None = None
    _members = 1  # Of a stack.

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
        self.num_envs = whole_number("num_envs", num_envs)
        # Each copy has a generator, and even in a simulator that takes about 3 kB.
        check_memory(3000 * self.num_envs, f"num_envs={self.num_envs:,}", "Use fewer copies.")
        self.same_step_reset = bool(same_step_reset)
        self.wrappers = tuple(wrappers)
        self.env_kwargs = kwargs
        self.keep_dtype = keep_dtype
        self._output_device = torch.device(device)
        self._seeds = seeds_per_copy(seed, self.num_envs)
        self._seeded = self._closed = False

        recipe = Recipe(env_name, self.wrappers, kwargs, self.same_step_reset)
        chosen = make_backend(recipe, self.num_envs, backend, num_workers, worker_timeout)
        self._engine = Engine(recipe, self.num_envs, chosen)
        self._view = GymView(self._engine)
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
        resets, if `envs` can reset single copies and has no wrapper. The other arguments are
        `VecEnv`'s. Unless `envs` has a `state_dict`, a checkpoint resumes with fresh episodes.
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
        """Start an episode in every copy, and return the observations `[B, ...]`."""
        self._check_open()
        if seed is None and not self._seeded:
            seed = self._seeds
        arrays, info = self._engine.reset(seed, options)
        self._seeded = True
        obs = self._to_tensors(arrays)
        if self._info_reader is not None:
            obs = self._info_reader.with_info(obs, info, self.num_envs)
        return cast(ObsT_co, map_tensors(lambda tensor: tensor.to(self._output_device), obs))

    def step(self, actions: Tree) -> EnvStep[ObsT_co]:
        """Apply `actions` `[B, ...]`. Unfit ones raise before any copy steps.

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
        """Release the copies and any workers. Leaving a `with` block does this."""
        if not self._closed:
            self._closed = True
            self._engine.backend.close()
            self._gym_env.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"VecEnv({self.env_name!r}, {self.num_envs}, backend={self.backend!r})"

    @property
    def gym_env(self) -> Any:
        """The same copies as a Gymnasium vector environment, with `SyncVectorEnv`'s methods.

        Assign a vector wrapper around it to step through that wrapper.
        """
        return self._gym_env

    @gym_env.setter
    def gym_env(self, vector_env: GymVectorEnv) -> None:
        if getattr(vector_env, "num_envs", None) != self.num_envs:
            raise ValueError(f"gym_env must be a vector env of {self.num_envs}, got {vector_env!r}")
        self._step_through(vector_env)

    @overridable_property
    def observation_space(self) -> Space[Any]:
        return self._gym_env.single_observation_space

    @overridable_property
    def action_space(self) -> Space[Any]:
        return self._gym_env.single_action_space

    @overridable_property
    def device(self) -> torch.device:
        return self._output_device

    @overridable_property
    def backend(self) -> BackendName:
        return self._view._engine.backend.name

    @overridable_property
    def info(self) -> Info:
        if self._info_withheld_at == self._engine.moves:
            raise RuntimeError(
                "most copies have gone on to other episodes, so env.info is not that of the ones "
                "just evaluated. Give the evaluator info_keys=[...] in place of this metric."
            )
        return self._engine.backend.last_info() if self._engine.ready else {}

    @property
    def gym_unwrapped(self) -> tuple[Any, ...]:
        """The live copies, without wrappers. A batched back end becomes `"sync"` to give them."""
        return tuple(env.unwrapped for env in self.gym_env.unwrapped.envs)

    def make_copy(self, *, render_mode: str | None = None) -> Env:
        """A new Gymnasium environment, built and wrapped like the copies."""
        return self._engine.recipe.make(render_mode)

    @property
    def observation_dim(self) -> int:
        """The number of values in one Box observation."""
        if isinstance(self.observation_space, spaces.Box):
            return math.prod(self.observation_space.shape)
        raise self._does_not_apply("observation_dim", "observation")

    @property
    def n_states(self) -> int:
        """The number of Discrete observations."""
        if isinstance(self.observation_space, spaces.Discrete):
            return int(self.observation_space.n)
        raise self._does_not_apply("n_states", "observation")

    @property
    def action_dim(self) -> int:
        """The number of values in one Box action."""
        if isinstance(self.action_space, spaces.Box):
            return math.prod(self.action_space.shape)
        raise self._does_not_apply("action_dim", "action")

    @property
    def n_actions(self) -> int:
        """The number of Discrete actions."""
        if isinstance(self.action_space, spaces.Discrete):
            return int(self.action_space.n)
        raise self._does_not_apply("n_actions", "action")

    @property
    def is_continuous(self) -> bool:
        """Whether actions come from a Box."""
        return isinstance(self.action_space, spaces.Box)

    def state_dict(self) -> StateDict:
        """What it takes to carry on exactly from here, even mid-episode."""
        seeding = {"seeds": list(self._seeds), "seeded": self._seeded, "ready": self._engine.ready}
        return {**self._settings(), **seeding, **saved_state(self._engine.backend)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from a saved state, in new copies. If that fails, nothing changes."""
        self._check_open()
        settings = self._settings()
        if "other_arguments" not in state:  # As in 1.0.0.
            del settings["other_arguments"]
        check_settings(self, {"info_keys": [], **state}, **settings)
        shift, seeded = state.get("seed_shift", 0), state["seeded"]
        seeds = [None if seed is None else seed + shift for seed in state["seeds"]]
        # Copies that could not be restored have gone back to their generators, if those were saved.
        has_generators = self._engine.load_state_dict(state) or bool(state.get("copies"))
        self._seeds, self._seeded = seeds, seeded and has_generators

    def _step_through(self, vector_env: GymVectorEnv) -> None:
        """Make the two converters for its spaces. The engine changes only for a user's wrapper."""
        to_tensors = observation_converter(vector_env.single_observation_space, self.keep_dtype)
        self._to_arrays = action_converter(vector_env.single_action_space, self.num_envs)
        self._to_tensors, self._gym_env = to_tensors, vector_env
        self._engine = engine_behind(vector_env, self._view)

    def _settings(self) -> dict[str, object]:
        return {
            "arguments": numeric_arguments(self.env_kwargs),
            "other_arguments": other_arguments(self.env_kwargs),
            "env_name": self._engine.recipe.label,
            "num_envs": self.num_envs,
            "same_step_reset": self.same_step_reset,
            "info_keys": [*self._info_reader.defaults] if self._info_reader else [],
        }

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("this VecEnv is closed: build a new one")

    def _does_not_apply(self, name: str, side: Literal["observation", "action"]) -> TypeError:
        space = getattr(self, f"{side}_space")
        other = f"{side}_space"
        if isinstance(space, spaces.Box):
            other = f"{side}_dim"
        elif isinstance(space, spaces.Discrete):
            other = "n_actions" if side == "action" else "n_states"
        return TypeError(
            f"{name} does not apply to {self._engine.recipe.label}, whose {side} space is "
            f"{space}. Use {other}."
        )

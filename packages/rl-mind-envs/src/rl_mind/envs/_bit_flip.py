"""Bit flipping, the goal task of Andrychowicz et al. (2017)."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorWrapper

from rl_mind.batched._base import Array, Flags, Rewards
from rl_mind.batched._inputs import checked_int
from rl_mind.envs import _array_task
from rl_mind.envs._checks import refuse_rendering


class BitFlipEnv(_array_task.ArrayTask):
    """Flip one bit at a time until the bits equal a goal (id `BitFlip-v0`).

    Action: `Discrete(n_bits)`, the bit to flip.
    Observation: a Dict of `observation` and `achieved_goal`, which are both the bits, and
    `desired_goal`. Each is `MultiBinary(n_bits)`.
    Start: random bits, and a random goal that differs from them.
    Reward: 0 for the step that reaches the goal, and -1 for any other.
    Ending: the goal terminates. The time limit is `n_bits` steps, or `max_episode_steps`.

    Args:
        n_bits: The number of bits, at most 1,024.
    """

    def __init__(self, n_bits: int = 12, render_mode: None = None) -> None:
        refuse_rendering(render_mode)
        self.n_bits = self.max_steps = checked_int("n_bits", n_bits, 1, 1024)
        keys = "observation", "achieved_goal", "desired_goal"
        self.observation_space = spaces.Dict({x: spaces.MultiBinary(self.n_bits) for x in keys})
        self.action_space = spaces.Discrete(self.n_bits)

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: object) -> Any:
        """The rewards `[...]` of steps that led to `achieved_goal`. Goals are `[..., n_bits]`."""
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: object) -> Any:
        """Whether each of those steps `[...]` ends its episode."""
        return np.equal(achieved_goal, desired_goal).all(-1)

    def _starts(self, generator: np.random.Generator, n: int) -> Array:
        states = generator.random((n, 2, self.n_bits)) < 0.5  # The bits, and the goal.
        states[:, 1, 0] ^= self.compute_terminated(states[:, 0], states[:, 1], {})
        return states.astype(np.int8)

    def _move(self, states: Array, actions: Array) -> tuple[Array, Rewards, Flags, Flags]:
        states = states.copy()
        states[np.arange(len(states)), 0, actions] ^= 1
        reached = self.compute_terminated(states[:, 0], states[:, 1], {})
        return states, reached - 1.0, reached, reached.copy()

    def _observe(self, states: Array) -> dict[str, Array]:
        bits, goal = states[..., 0, :], states[..., 1, :].copy()
        return {"achieved_goal": bits.copy(), "desired_goal": goal, "observation": bits.copy()}

    def _batch(self, num_envs: int, mode: AutoresetMode | str) -> VectorWrapper:
        return _Observed(super()._batch(num_envs, mode))


class _Observed(VectorWrapper):
    """Gives a `BatchedTask`'s states as dicts, since a `BatchedEnv` knows only arrays."""

    env: Any

    def __getattr__(self, name: str) -> Any:
        if name in ("state_dict", "load_state_dict", "hand_over"):
            return getattr(self.env, name)
        raise AttributeError(name)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self.env.reset(**arguments)
        return self.last_obs(), self.last_info()

    def step(self, actions: Any) -> Any:
        _, *results, _ = self.env.step(actions)
        return self.last_obs(), *results, self.last_info()

    def advance(self, actions: Array) -> tuple[Any, ...]:
        outcome = self.env.advance(actions)
        return *map(self.env._task._observe, outcome[:2]), *outcome[2:]

    def last_obs(self) -> Any:
        return self.env._task._observe(self.env.last_obs())

    def last_info(self) -> Any:
        info = self.env.last_info()
        for row in np.flatnonzero(info.get("_final_obs", ())):
            info["final_obs"][row] = self.env._task._observe(info["final_obs"][row])
        return info


make_vec = partial(_array_task.make_vec, BitFlipEnv)

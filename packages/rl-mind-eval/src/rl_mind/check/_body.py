"""What a task takes over from the environment whose place it takes."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from numpy.typing import NDArray

Vector = NDArray[np.float32]
MOST_STATES = 8


@dataclass
class Body:
    """The spaces of a task, and the ways in which its episodes may end.

    Attributes:
        observations: A `Box` of vectors, or a `Discrete` space.
        actions: A bounded `Box` of vectors, or a `Discrete` space.
        limit: The steps after which an episode is truncated.
        truncates: Whether the environment does that itself, and not a wrapper.
        terminates: Whether an episode can terminate.
        length: How long a random episode is.
        reward: What a random step pays.
        info: What a step tells.
    """

    observations: Space[Any]
    actions: Space[Any]
    limit: int | None = None
    truncates: bool = False
    terminates: bool = True
    length: int = 16
    reward: float = 0.0
    info: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def discrete(self) -> bool:
        return isinstance(self.actions, Discrete)

    @cached_property
    def size(self) -> int:
        """The width of an observation, which is one-hot if it is discrete."""
        return _width(self.observations)

    @cached_property
    def width(self) -> int:
        """How many discrete actions there are, or how many numbers a continuous one has."""
        return _width(self.actions)

    @cached_property
    def bounds(self) -> tuple[Vector, Vector]:
        """Of a continuous action."""
        box = self.actions if isinstance(self.actions, Box) else Box(-1, 1, (1,))
        return box.low, box.high

    @cached_property
    def misfit(self) -> str | None:
        """Why no task can have these spaces."""
        seen, taken = self.observations, self.actions
        if not (_is_vector(seen) or _counts_from_zero(seen, MOST_STATES)):
            return f"the observations, {seen}, are not vectors of floats"
        is_bounded = isinstance(taken, Box) and _is_vector(taken) and taken.is_bounded()
        if not (is_bounded or _counts_from_zero(taken, 2)):
            return f"the actions, {taken}, are neither discrete nor bounded vectors"
        return None

    def rows(self, count: int) -> Vector:
        """`[count, size]`. The signs tell the states apart, since standardising keeps signs."""
        if isinstance(self.observations, Discrete):
            return np.eye(count, self.size, dtype=np.float32)
        states, bits = np.arange(count)[:, None], (count - 1).bit_length()
        signs = 2 * (states >> np.arange(self.size) % bits & 1) - 1
        rows: Vector = (signs / (1 + (states >> min(self.size, bits)))).astype(np.float32)
        return rows

    @cached_property
    def all_rows(self) -> Vector:
        return self.rows(MOST_STATES)

    def observation(self, row: Vector) -> Any:
        if isinstance(self.observations, Discrete):
            return int(row.argmax())
        return row.astype(self.observations.dtype)

    def moves(self, actions: Any, rows: int = 1) -> list[list[float]]:
        """`rows` actions as numbers from -1 to 1. Discrete ones are -1, 1, and 0 for the rest."""
        numbers = np.asarray(actions, np.float64)
        width = 1 if self.discrete else self.width
        if numbers.size != rows * width:
            wanted = "one whole number" if self.discrete else f"{width} numbers"
            raise ValueError(
                f"an action is {wanted}, but the actions for {rows} observation(s) have the "
                f"shape {list(numbers.shape)}"
            )
        if not np.isfinite(numbers).all():
            raise FloatingPointError("an action is NaN or infinite")
        if self.discrete:
            if wrong := [x for x in numbers.flat if x not in range(self.width)]:
                choices = "0 or 1" if self.width == 2 else f"one of 0 to {self.width - 1}"
                raise ValueError(f"an action is {choices}, but got {wrong[0]:g}")
            return [[{0: -1.0, 1: 1.0}.get(int(x), 0.0)] for x in numbers.flat]
        low, high = self.bounds
        units = 2 * (numbers.reshape(rows, width) - low) / (high - low) - 1
        table: list[list[float]] = units.clip(-1, 1).tolist()
        return table


def _width(space: Space[Any]) -> int:
    return int(space.n) if isinstance(space, Discrete) else (space.shape or (0,))[-1]


def _is_vector(space: Space[Any]) -> bool:
    return isinstance(space, Box) and len(space.shape) == 1 and np.dtype(space.dtype).kind == "f"


def _counts_from_zero(space: Space[Any], least: int) -> bool:
    return isinstance(space, Discrete) and bool(space.n >= least and space.start == 0)


def surveyed(
    env: gym.Env[Any, Any], reset: Callable[[], object], step: Callable[[Any], Any]
) -> Body:
    """The body of an unwrapped environment, from some random steps."""
    body, actions = Body(env.observation_space, env.action_space), copy.deepcopy(env.action_space)
    actions.seed(0)
    env.np_random = np.random.default_rng(0)
    # Random steps do not reach every goal, such as MountainCar's.
    is_gymnasiums = type(env).__module__.startswith("gymnasium.")
    body.terminates = is_gymnasiums and "terminated" in type(env).step.__code__.co_varnames
    reset()
    rewards, episodes, age = [], 0, 0
    for _ in range(300 if is_gymnasiums else 3000):
        _, reward, terminated, truncated, info = step(actions.sample())
        rewards.append(float(reward))
        body.info |= info  # Some keys come only with an episode's end.
        body.terminates, age = body.terminates or bool(terminated), age + 1
        if truncated and not terminated:
            body.limit, body.truncates = age, True
        if terminated or truncated:
            reset()
            episodes, age = episodes + 1, 0
    body.info.pop("TimeLimit.truncated", None)
    body.length, body.reward = len(rewards) // max(episodes, 1), float(np.mean(rewards))
    return body

"""What all the tasks share."""

import contextlib
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from ._body import Body, Vector
from ._contract import Actions

GAMMA = 0.5
LIMIT = 100


class Step(NamedTuple):
    """What an action led to."""

    obs: Vector
    reward: float
    terminated: bool = False
    truncated: bool = False


@dataclass
class Setting:
    """What one trial's environments share. They do not hold it, since programs may pickle them.

    Attributes:
        task: What they pose.
        body: That of the environment that stepped last.
        is_drawn_out: Whether episodes are long and pay badly, for a script that counts episodes or
            stops once it has solved its task.
        is_mirrored: Whether `Match` shows its states in the opposite order.
        pays: What every step pays, in the place of the task's rewards.
        past_warm_up: How many steps they took after the first update.
        decisions: How often a network has run on so few observations that it may be acting.
        choices: The state and the move of the steps that show what the networks choose.
    """

    task: "type[Probe]"
    body: Body
    seed: int = 0
    is_drawn_out: bool = False
    is_mirrored: bool = False
    pays: float | None = None
    on_step: Callable[["Probe"], None] = lambda env: None
    envs: list["Probe"] = field(default_factory=list)
    past_warm_up: int = 0
    decisions: int = 0
    choices: list[tuple[float, ...]] = field(default_factory=list)


class Probe(gym.Env[Any, Any]):
    """A task. It takes actions in any shape and clips them, and ignores options such as
    `render_mode`. It has spaces of its own, unless it is given a real environment's `body`.

    This class itself poses nothing: it only counts the steps of a real environment.

    Attributes:
        steps: How many this environment has taken.
        age: How many of them were in this episode.
        steps_past_the_end: How many of them, in a row, followed the end of an episode.
        is_asked: Whether a network was asked for the latest action.
    """

    setting: ClassVar[Setting]
    size: ClassVar[int] = 1
    ROWS: ClassVar[Vector] = np.empty(0, np.float32)  # The states that a `train` is asked about.
    low: ClassVar[Vector] = -np.ones(1, np.float32)
    high: ClassVar[Vector] = np.ones(1, np.float32)

    @classmethod
    def own_body(cls, actions: Actions | None) -> Body:
        space = Discrete(2) if actions == "discrete" else Box(cls.low, cls.high)
        return Body(Box(-2, 2, (cls.size,)), space, LIMIT)

    def __init__(self, body: Body | None = None, **options: object) -> None:
        setting = self.setting
        self._is_worn = body is not None
        self.body = body or self.own_body("discrete" if setting.body.discrete else "continuous")
        self.observation_space, self.action_space = self.body.observations, self.body.actions
        self.action_space.seed(setting.seed + len(setting.envs))
        self.steps = self.age = self.steps_past_the_end = self._decisions = 0
        self.is_asked = False
        self._name = f"{setting.seed} {len(setting.envs)}"
        self._rng = random.Random(self._name)
        self._end: Step | None = None
        setting.envs.append(self)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if not self.steps:  # A program that seeds every reset alike still gets every question.
            self._rng.seed(f"{self._name} {seed}")
        obs = self._begin(after_an_end=self._end is not None)
        self.setting.body = self.body
        self._end, self.age, self.steps_past_the_end = None, 0, 0
        return self.body.observation(obs), dict(self.body.info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        setting, body = self.setting, self.body
        self.age += 1
        # A program may well play on after a time limit, but not for ever.
        is_endless = body.limit is not None and self.age > 2 * body.limit + 1000
        self.steps_past_the_end += self._end is not None or is_endless
        self.count_step()
        step = self._end or self._advance(body.moves(action)[0])
        if step.terminated or step.truncated:
            self._end = step._replace(reward=0.0)
        reward = step.reward + setting.is_drawn_out * min(1.5 * body.reward, 0)
        truncated = step.truncated or (body.truncates and self.age >= (body.limit or 0))
        obs, paid = body.observation(step.obs), reward if setting.pays is None else setting.pays
        return obs, paid, step.terminated, truncated, dict(body.info)

    def count_step(self) -> None:
        """Tell the trial, which may end here."""
        setting, self.steps = self.setting, self.steps + 1
        self.is_asked, self._decisions = setting.decisions > self._decisions, setting.decisions
        setting.body = self.body
        setting.on_step(self)

    def _episode_length(self, usual: int) -> int:
        """`usual` is about 7. A script gets episodes more like its own, or -1 for no end."""
        body = self.body
        if not self._is_worn:
            return usual
        if not body.terminates:
            return -1
        length = min(body.limit or 200, 200) if self.setting.is_drawn_out else min(body.length, 21)
        return max(usual * length // 7, usual)

    def _begin(self, after_an_end: bool) -> Vector:
        raise NotImplementedError

    def _advance(self, move: list[float]) -> Step:
        raise NotImplementedError


@contextlib.contextmanager
def registered(setting: Setting) -> Iterator[str]:
    """Give the setting's task a Gymnasium id for the length of the block."""
    name = f"Check{setting.task.__name__}-v0"
    before, Probe.setting = getattr(Probe, "setting", setting), setting
    gym.register(name, setting.task, max_episode_steps=LIMIT, disable_env_checker=True)
    try:
        yield name
    finally:
        Probe.setting = before
        gym.registry.pop(name, None)

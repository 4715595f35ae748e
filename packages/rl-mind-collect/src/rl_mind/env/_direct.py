"""Noticing a step or a reset of one environment that a user has got hold of."""

from dataclasses import dataclass
from typing import Any

from rl_mind.env._recipe import Env

MOVES = ("step", "reset")


class DirectMoves:
    """Counts the steps and resets of the environments that it watches, whoever makes them."""

    count = 0

    def watch(self, env: Env) -> None:
        for name in MOVES:
            vars(env.unwrapped).setdefault(name, _Counted(self, env.unwrapped, name))


@dataclass(eq=False)
class _Counted:
    moves: DirectMoves
    env: Env
    name: str

    def __call__(self, *args: object, **kwargs: object) -> Any:
        self.moves.count += 1
        return getattr(type(self.env), self.name)(self.env, *args, **kwargs)

"""Keeps working the `BatchedEnv` subclasses that use the names of version 1.0.0."""

from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter

from rl_mind.batched._draws import Draws

RENAMED = {
    "_start": "reset_copies",
    "_move": "step_copies",
    "_get_state": "get_state_arrays",
    "_set_state": "set_state_arrays",
    "_give": "copy_state_to",
    "_check_options": "check_reset_options",
    "_start_info": "info_after_reset",
    "_move_info": "info_after_step",
    "_settings": "checkpoint_settings",
}


class OldHookNames:
    """Links each hook's two names as a class is defined, so that a step has nothing to decide."""

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        for old, new in RENAMED.items():
            if new not in _nearest_namespace(cls, old, new):
                # Looked up at each call, as the hook may be replaced on the class or an instance.
                setattr(cls, new, property(attrgetter(old)))
            elif new in vars(cls) and not _has_own_meaning(cls, old, new):
                # For `super()._check_options(...)` and the like. Only new names are abstract.
                hook = vars(cls)[new]
                abstract = getattr(hook, "__isabstractmethod__", False)
                setattr(cls, old, _do_nothing if abstract else hook)

    @property
    def _draws(self) -> Draws:
        return self.random_draws

    @_draws.setter
    def _draws(self, draws: Draws) -> None:
        self.random_draws = draws

    @cached_property
    def random_draws(self) -> Draws:
        """Set by the constructor; a pickle of version 1.0.0 holds it under the old name."""
        draws: Draws = vars(self)["_draws"]
        return draws


def _nearest_namespace(cls: type, *names: str) -> Mapping[str, object]:
    """The namespace of the first class in the MRO, mixins included, with one of these names."""
    return next((vars(base) for base in cls.__mro__ if vars(base).keys() & names), {})


def _has_own_meaning(cls: type, old: str, new: str) -> bool:
    """Whether a user wrote what `cls` has under the old name; the new hook may call it."""
    namespace = _nearest_namespace(cls, old)
    value = namespace.get(old, _do_nothing)
    return value is not _do_nothing and value is not namespace.get(new)


def _do_nothing(*args: object, **kwargs: object) -> None:
    """The body of an abstract hook."""

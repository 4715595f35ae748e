"""A run's settings, each of which is a flag."""

import contextlib
import dataclasses
import inspect
import numbers
import sys
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from rl_mind._common import UsageError, as_json

from ._env_kwargs import check_env_kwargs
from ._ranges import Between, Count, check_range, with_usual_range

# The flags that the command line names, since a config cannot tell those from its defaults.
_given: ContextVar[frozenset[str]] = ContextVar("given", default=frozenset())


@contextlib.contextmanager
def flags_given(args: Sequence[str] | None) -> Iterator[None]:
    args = sys.argv[1:] if args is None else args
    names = (x[2:].partition("=")[0].replace("-", "_") for x in args if x.startswith("--"))
    token = _given.set(frozenset(names))
    try:
        yield
    finally:
        _given.reset(token)


def is_given(field: str) -> bool:
    """Whether the command line that is being read has the flag of `field`, at any value.

    Ask in `tuned`, in a config's `__post_init__`, or in the `train` that `main` calls. Elsewhere it
    is false.
    """
    return field in _given.get()


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The settings that every run has. Subclass it to add your own.

    Each field is a flag, with its docstring as the help. A number is checked against the `Between`
    in its field's type, if there is one.
    """

    steps_label: ClassVar[str] = "environment steps"
    """What the run's picture calls its steps."""

    steps: Count
    """How many environment steps to train for."""
    seed: Annotated[int, Between(0, 2**32 - 1)] = 0
    """Decides the whole run."""
    out: Path | None = None
    """The run's folder, new or empty. By default, a new one under outputs/."""
    video: bool = False
    """Record an episode of the best actor as an mp4."""
    resume: bool = False
    """Carry on with the run in --out, or else with the latest one that had these settings.
    With more --steps than it had, it is extended."""
    quiet: bool = False
    """Show no progress bar."""

    def __init_subclass__(cls) -> None:
        for name in (each.name for each in dataclasses.fields(cls) if each.name in vars(cls)):
            if name not in inspect.get_annotations(cls):
                raise UsageError(
                    f"{cls.__name__}.{name} has no type, so its value would be ignored. Give it "
                    "one, as in `steps: int = 1000`."
                )

    def __post_init__(self) -> None:
        # A field that a subclass declares again, for a new default, keeps its range.
        for cls in type(self).__mro__:
            for name, hint in typing.get_type_hints(cls, include_extras=True).items():
                check_range(_flag(name), getattr(self, name, None), hint)

    def refuse_flags(self, reason: str, *fields: str) -> None:
        """Call it, as in `__post_init__`, for `fields` that would be ignored, and say why.

        Raises:
            UsageError: The command line has the flag of one of them.
        """
        for name in filter(is_given, fields):
            raise UsageError(f"{_flag(name)} has no effect {reason}. Leave it out.")

    def settings(self) -> dict[str, Any]:
        """What decides the result, as JSON data: not where it runs, or what it shows."""
        names = [x.name for x in dataclasses.fields(self)]
        shown = ("out", "video", "resume", "quiet")
        return {name: as_json(getattr(self, name)) for name in names if name not in shown}


# So that the runs of a sweep that were stored without these fields still count.
_OMIT_DEFAULT = {"omit_default": True}


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(RunConfig):
    """A `RunConfig` for a run that trains neural networks."""

    device: str = field(default="cpu", metadata=_OMIT_DEFAULT)
    """Where the networks and the batches are, such as cuda."""
    precision: Literal["highest", "high", "medium"] = field(
        default="highest", metadata=_OMIT_DEFAULT
    )
    """Of matrix products. With medium they may use bfloat16: faster on some processors."""

    def settings(self) -> dict[str, Any]:
        """As `RunConfig`'s, less the device, so that a run can be played on another."""
        return {name: value for name, value in super().settings().items() if name != "device"}


@dataclass(frozen=True, kw_only=True)
class StackConfig(NetworkConfig):
    """A `NetworkConfig` for a run that can train several seeds at once, as a `Stack`."""

    seeds: Count | tuple[int, ...] = field(default=1, metadata=_OMIT_DEFAULT)
    """How many seeds to train at once, from --seed up. Or list the seeds themselves."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.seeds, numbers.Integral):
            object.__setattr__(self, "seeds", tuple(self.seeds))  # type: ignore[arg-type]
            self.refuse_flags("when --seeds lists the seeds", "seed")
        seeds = self.each_seed
        if not 0 < len(seeds) == len(set(seeds)) or min(seeds) < 0 or max(seeds) >= 2**32:
            raise UsageError(f"--seeds must give distinct seeds below 2**32, got {self.seeds}.")

    @property
    def each_seed(self) -> Sequence[int]:
        """The seeds to train."""
        if isinstance(self.seeds, tuple):
            return self.seeds
        if self.seeds > 100_000:
            raise UsageError(f"--seeds {self.seeds} is a count, and too many. Did you mean --seed?")
        return range(self.seed, self.seed + self.seeds)


@dataclass(frozen=True, kw_only=True)
class EnvConfig(RunConfig):
    """A `RunConfig` that names its environment, as `Setup` needs.

    A plain `int` or `float` field with the name of a usual hyperparameter, such as `gamma` or
    `batch_size`, is held to that one's range. Declare another range in its type, if you need one.
    """

    algorithm: ClassVar[str] = "run"
    """An example's name brings its tuned defaults. Any other also names the run."""

    env: str
    """A Gymnasium id. For one that myenv.py registers, write myenv:Point-v0."""
    env_kwargs: dict[str, Any] = field(default_factory=dict, hash=False, metadata=_OMIT_DEFAULT)
    """Arguments for the environment, as in size=5 slippery=False, or as one JSON object."""
    num_envs: Count = 4
    """How many parallel environments collect experience."""
    eval_every: Count = 1000
    """Steps between evaluations."""
    eval_episodes: Count = 32
    """Episodes in each evaluation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, hint in typing.get_type_hints(type(self), include_extras=True).items():
            check_range(_flag(name), getattr(self, name, None), with_usual_range(name, hint))
        check_env_kwargs(self.env_kwargs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"env_kwargs": {}} | state)  # Older pickles of the examples' lack it.

    @property
    def task(self) -> str:
        """The name under which tuned defaults are looked up."""
        return self.env

    def settings(self) -> dict[str, Any]:
        """As `RunConfig`'s. If JSON would change the `env_kwargs`, they are kept as text."""
        settings = super().settings()
        is_exact = settings["env_kwargs"] == self.env_kwargs
        return settings if is_exact else settings | {"env_kwargs": repr(self.env_kwargs)}


@dataclass(frozen=True, kw_only=True)
class AgentConfig(EnvConfig, StackConfig):
    """All the shared flags: those of `EnvConfig`, with `--device`, `--precision` and `--seeds`."""


def seeds_in(settings: Mapping[str, Any]) -> tuple[int, ...]:
    """The seeds of a run with these stored settings."""
    first, seeds = int(settings.get("seed", 0)), settings.get("seeds", 1)
    return tuple(map(int, seeds) if isinstance(seeds, list) else range(first, first + int(seeds)))


ConfigT = TypeVar("ConfigT", bound=RunConfig)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"

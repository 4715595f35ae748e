"""From a study's flags to a checked config for each program and each combination of values."""

import dataclasses
import difflib
import itertools
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from rl_mind._common import isolated
from rl_mind._common._content import default_of
from rl_mind.experiment import NetworkConfig, RunConfig, UsageError, parse_flags
from rl_mind.runs._config import flags_given
from rl_mind.runs._flags import check_device
from rl_mind.runs._run import try_out

Programs = Mapping[str, ModuleType]
_OF_THE_STUDY = ("seed", "seeds", "out", "resume", "quiet")


class Planned(NamedTuple):
    program: str
    train: Callable[..., Any]
    config: RunConfig
    varied: list[str]


def configs_of(programs: Programs, flags: Sequence[str], vary: Sequence[str]) -> Iterator[Planned]:
    """A program that lacks a field runs without it."""
    fixed, varied = _by_field(flags, programs), _values(vary, programs)
    for name in fixed.keys() & varied.keys():
        raise UsageError(f"{name} is both given and varied. Leave out one of the two.")
    for program, module in programs.items():
        fields, seen = _fields(module), []
        for name in (x for x in (*fixed, *varied) if x not in fields):
            print(f"{program} has no setting {name}, so it runs without it.", file=sys.stderr)
        given = [word for name in fixed if name in fields for word in fixed[name]]
        own = {x: [_flag(x, y, fields[x]) for y in varied[x]] for x in varied if x in fields}
        for chosen in itertools.product(*own.values()):
            config = _checked(program, module, [*given, *itertools.chain(*chosen)])
            if config not in seen:  # As when 3e-4 and 0.0003 are both listed.
                seen.append(config)
                yield Planned(program, module.train, config, [*own])


def _checked(program: str, module: ModuleType, args: list[str]) -> RunConfig:
    tuned, is_example = getattr(module, "tuned", None), module.__package__ == "rl_mind.examples"
    prog = (
        f"rl-mind train {program}" if is_example else f"python {module.__name__}.py"
    )  # For --help.
    try:
        config: RunConfig = parse_flags(module.Config, tuned, [*args, "--quiet"], prog=prog)
        if isinstance(config, NetworkConfig):
            check_device(config.device)
        with flags_given(args), isolated(0):
            try_out(module.train, config)
    except Exception as error:
        error.add_note(f"This was for: {' '.join([program, *args])}")
        raise
    return config


def _fields(module: ModuleType) -> dict[str, object]:
    return {field.name: default_of(field) for field in dataclasses.fields(module.Config)}


def _field(word: str, programs: Programs) -> str:
    """The field that a flag sets, which at least one program must have."""
    known = {name for module in programs.values() for name in _fields(module)}
    name = re.split(r"[=.]", word.removeprefix("--"))[0].replace("-", "_")
    if name not in known and name.removeprefix("no_") in known and word.startswith("--"):
        return name.removeprefix("no_")
    if name not in known:
        near = difflib.get_close_matches(name, known, 1)
        advice = f"Did you mean {near[0]}?" if near else f"They have: {', '.join(sorted(known))}."
        raise UsageError(f"No program has a setting {name!r}. {advice}")
    return name


def _by_field(flags: Sequence[str], programs: Programs) -> dict[str, list[str]]:
    words: dict[str, list[str]] = {}
    last = None
    for word in flags:
        if word.startswith("--"):
            last = words.setdefault(_field(word, programs), [])
        elif last is None:
            raise UsageError(f"{word} belongs to no flag. Name the programs before all the flags.")
        last.append(word)
    return words


def _values(vary: Sequence[str], programs: Programs) -> dict[str, list[str]]:
    varied: dict[str, list[str]] = {}
    for text in vary:
        field, _, listed = text.partition("=")
        values = [value.strip() for value in listed.split(",")]
        if not all(values) or "." in field:
            raise UsageError(
                f"--vary takes a setting and its values, as in lr=1e-3,3e-3, not {text}"
            )
        if (name := _field(field, programs)) in varied or name in _OF_THE_STUDY:
            remedy = "List its values once" if name in varied else "Use --seeds for the seeds"
            raise UsageError(f"--vary cannot take {name}{' twice' * (name in varied)}. {remedy}.")
        varied[name] = values
    return varied


def _flag(name: str, value: str, default: object) -> list[str]:
    flag = name.replace("_", "-")
    if isinstance(default, bool):
        if value.lower() not in ("true", "false"):
            raise UsageError(f"--vary {name} takes true and false, not {value}.")
        return [f"--{flag}" if value.lower() == "true" else f"--no-{flag}"]
    if default is None and value.lower() in ("true", "false"):
        value = value.capitalize()
    if isinstance(default, tuple | list):
        if value.startswith(("(", "[")):
            raise UsageError(f"--vary {name} takes values without brackets, as in {name}=8x8,4x4.")
        return [f"--{flag}", *re.split(r"\s+|(?<=\d)x(?=\d)", value)]
    return [f"--{flag}", *(value.split() if isinstance(default, dict) else [value])]

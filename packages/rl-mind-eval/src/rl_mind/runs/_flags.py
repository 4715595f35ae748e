"""A training script's command line."""

import argparse
import contextlib
import dataclasses
import errno
import json
import re
import sys
import typing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import torch

from rl_mind._common import UsageError, require
from rl_mind._common.code._importing import refuse_while_loading
from rl_mind._common.code._remembered import checked_for_leaks, leak_check_key
from rl_mind._shared_collect import SpaceError
from rl_mind._shared_core import NotFiniteError
from rl_mind.checkpoint import CheckpointError
from rl_mind.stacking import LeakError

from ._config import ConfigT, EnvConfig, NetworkConfig, StackConfig, flags_given, is_given
from ._env_kwargs import read_env_kwargs
from ._folder import CONFIG, resumes_as_it_is, stored_settings
from ._program import Program, risky
from ._result import RunResult
from ._settings import config_from
from ._tuned import tuned_defaults

_REFUSALS = UsageError, CheckpointError, LeakError, NotFiniteError, SpaceError, gym.error.Error
_NO_MEMORY = re.compile("allocate memory|out of memory")
_DISK_TROUBLES = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.ENOTDIR


def parse_flags(
    config_type: type[ConfigT],
    tuned: Callable[[ConfigT], ConfigT | None] | None = None,
    args: Sequence[str] | None = None,
    *,
    prog: str | None = None,
) -> ConfigT:
    """Read a config from the command line. With `--resume --out`, that run's are the defaults.

    Args:
        config_type: A subclass of `RunConfig`.
        tuned: May give other defaults, say for the environment that the flags name. Without it, an
            `EnvConfig` gets those that were tuned for its `algorithm`, if that names an example.
        args: The flags. By default, the script's own.
        prog: What `--help` calls the command.
    """
    words = [x.partition("=")[0].replace("_", "-") for x in (sys.argv if args is None else args)]
    if words.count("--env-kwargs") > 1:  # Only the last would count.
        raise UsageError("Give --env-kwargs once, with all its arguments: --env-kwargs a=1 b=2.")
    tyro = require("tyro", "Reading flags")
    cli, tuned = tyro.cli, tuned or (tuned_defaults if issubclass(config_type, EnvConfig) else None)
    with flags_given(args), _reading_dicts(tyro, config_type):
        defaults = _of_resumed_run(config_type, args)
        if defaults is None and tuned is not None:
            untuned = cli(config_type, args=args, prog=prog)
            # A run may have begun in a release that had no such defaults.
            defaults = None if resumes_as_it_is(untuned) else tuned(untuned)
        given = {} if defaults is None else {"default": defaults}
        config: ConfigT = cli(config_type, args=args, prog=prog, **given)
    return config


def _reading_dicts(tyro: Any, config_type: type) -> contextlib.AbstractContextManager[None]:
    """In the block, `--env-kwargs` takes `name=value` pairs."""
    registry = tyro.constructors.ConstructorRegistry()
    pairs = tyro.constructors.PrimitiveConstructorSpec(
        nargs="*",
        metavar="[NAME=VALUE ...]",
        instance_from_str=read_env_kwargs,
        is_instance=lambda value: isinstance(value, dict),
        str_from_instance=lambda kwargs: [f"{name}={x!r}" for name, x in kwargs.items()],
    )
    if issubclass(config_type, EnvConfig):
        hint = typing.get_type_hints(config_type)["env_kwargs"]
        registry.primitive_rule(lambda field: pairs if field.type == hint else None)
    return cast(contextlib.AbstractContextManager[None], registry)


def _of_resumed_run(config_type: type[ConfigT], args: Sequence[str] | None) -> ConfigT | None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--out", type=Path, nargs="?")
    flags, _ = parser.parse_known_args(args)
    if not (flags.resume and flags.out and (flags.out / CONFIG).is_file()):
        return None
    stored = stored_settings(flags.out)
    # A flag that is given takes the place of what is stored.
    risks = risky({name: value for name, value in stored.items() if not is_given(name)})
    if risks and not Program.stored(flags.out).is_trusted(stored):
        raise UsageError(
            f"The settings in {flags.out} would use {risks[0]}, and none of your own runs has "
            "written them. If you trust them, give the run's --env and --env-kwargs yourself."
        )
    # Another script's run has other fields, and `TrainingRun` will say whose it is.
    fields = {field.name for field in dataclasses.fields(config_type)}
    return config_from(config_type, stored) if stored.keys() - {"example"} <= fields else None


def main(
    train: Callable[[ConfigT], RunResult],
    config_type: type[ConfigT],
    tuned: Callable[[ConfigT], ConfigT | None] | None = None,
    args: Sequence[str] | None = None,
    *,
    prog: str | None = None,
) -> None:
    """Call `train` as the flags say, on one torch thread, and print the run's JSON line.

    A mistake in the flags ends the process with a message. A stack of seeds is first checked for
    leaks, once for each version of the code. The other arguments are `parse_flags`'s.
    """
    refuse_while_loading()
    torch.set_num_threads(1)  # With small networks, more threads only wait for each other.
    with errors_as_messages():
        config = parse_flags(config_type, tuned, args, prog=prog)
        if isinstance(config, NetworkConfig):
            check_device(config.device)
        with flags_given(args), _checked_for_leaks(train, config):
            result = train(config)
    print(f"The curve, the log and the best weights are in {result.folder}", file=sys.stderr)
    print(json.dumps(result.summary))


@contextlib.contextmanager
def errors_as_messages() -> Iterator[None]:
    """End the process without a traceback for what is no bug in the program."""
    try:
        yield
    except _REFUSALS as error:
        sys.exit(f"error: {error}")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _NO_MEMORY.search(str(error)):
            raise
        remedy = "Lower the number of environments, the buffer's capacity or the networks' size."
        is_ours = isinstance(error, ValueError)  # A refusal, which names its own remedy.
        sys.exit(f"error: {error}" if is_ours else f"error: the memory has run out. {remedy}")
    except OSError as error:
        if error.errno not in _DISK_TROUBLES:
            raise
        sys.exit(
            f"error: cannot write {error.filename or 'the run'}: {error.strerror}. What was saved "
            "before is whole. Make room or choose another --out, and give the command again."
        )
    except KeyboardInterrupt:
        sys.exit(130)


def _checked_for_leaks(
    train: Callable[[ConfigT], RunResult], config: ConfigT
) -> contextlib.AbstractContextManager[None]:
    if not isinstance(config, StackConfig) or len(config.each_seed) == 1:
        return contextlib.nullcontext()
    settings = {x: y for x, y in config.settings().items() if x not in ("seed", "seeds")}
    key = leak_check_key(train, config, settings)

    def rehearse(seeds: tuple[int, ...]) -> RunResult:
        with flags_given(()):  # On the CPU, where a run repeats itself bit for bit.
            return train(dataclasses.replace(config, seeds=seeds, device="cpu"))

    return checked_for_leaks(rehearse, key)


def check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each of these.
        reason = str(error).partition("\n")[0]
        raise UsageError(f"Cannot use --device {device}: {reason}. Try --device cpu.") from None

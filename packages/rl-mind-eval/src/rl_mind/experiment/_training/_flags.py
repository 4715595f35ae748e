"""A training script's command line."""

import argparse
import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import gymnasium as gym
import torch

from rl_mind._extras import require
from rl_mind.checkpoint import CheckpointError
from rl_mind.notebook import outputs_directory

from ._config import ConfigT, NetworkConfig, RunConfig, UsageError, config_from
from ._folder import CONFIG, newest_first, stored_settings
from ._run import RunResult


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
        tuned: May give other defaults, say for the environment that the flags name.
        args: The flags. By default, the script's own.
        prog: What `--help` calls the command.
    """
    cli = require("tyro", "Reading flags").cli
    defaults = _of_resumed_run(config_type, args)
    if defaults is None and tuned is not None:
        untuned = cli(config_type, args=args, prog=prog)
        # A run may have begun in a release that had no such defaults.
        defaults = None if _resumes_as_it_is(untuned) else tuned(untuned)
    given = {} if defaults is None else {"default": defaults}
    config: ConfigT = cli(config_type, args=args, prog=prog, **given)
    return config


def _resumes_as_it_is(config: RunConfig) -> bool:
    """Whether `config` is to resume a run under `outputs/` that has just its settings."""
    if config.out or not config.resume:
        return False
    settings = config.settings()
    for folder in newest_first(outputs_directory().glob("*")):
        with contextlib.suppress(UsageError):  # It may be another script's.
            stored = stored_settings(folder)
            names = stored.keys() - {"example", "steps"}
            if names <= settings.keys() and stored.get("env") == settings.get("env"):
                return all(settings[name] == stored[name] for name in names)
    return False


def _of_resumed_run(config_type: type[ConfigT], args: Sequence[str] | None) -> ConfigT | None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--out", type=Path, nargs="?")
    flags, _ = parser.parse_known_args(args)
    if not (flags.resume and flags.out and (flags.out / CONFIG).is_file()):
        return None
    stored = stored_settings(flags.out)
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

    A mistake in the flags ends the process with a message. The other arguments are `parse_flags`'s.
    """
    torch.set_num_threads(1)  # With small networks, more threads only wait for each other.
    try:
        config = parse_flags(config_type, tuned, args, prog=prog)
        if isinstance(config, NetworkConfig):
            _check_device(config.device)
        result = train(config)
    except (UsageError, CheckpointError, MemoryError, gym.error.Error) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    print(f"The curve, the log and the best weights are in {result.folder}", file=sys.stderr)
    print(json.dumps(result.summary))


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each of these.
        reason = str(error).partition("\n")[0]
        raise UsageError(f"Cannot use --device {device}: {reason}. Try --device cpu.") from None

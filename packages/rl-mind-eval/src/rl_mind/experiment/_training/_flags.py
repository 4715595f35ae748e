"""A training script's command line."""

import json
import sys
from collections.abc import Callable, Sequence

import gymnasium as gym
import torch

from rl_mind._extras import require
from rl_mind.checkpoint import CheckpointError

from ._config import ConfigT, UsageError, config_from
from ._folder import CONFIG, stored_settings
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
    config: ConfigT = cli(config_type, args=args, prog=prog)
    defaults = tuned(config) if tuned else None
    if config.resume and config.out and (config.out / CONFIG).is_file():
        stored = stored_settings(config.out)
        # Another script's run has other fields, and `TrainingRun` will say whose it is.
        if stored.keys() - {"example"} <= config.settings().keys():
            defaults = config_from(config_type, stored)
    if defaults is not None:
        config = cli(config_type, args=args, prog=prog, default=defaults)
    return config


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
        result = train(parse_flags(config_type, tuned, args, prog=prog))
    except (UsageError, CheckpointError, gym.error.Error) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    print(f"The curve, the log and the best weights are in {result.folder}", file=sys.stderr)
    print(json.dumps(result.summary))

"""Reads a request for `gymnasium.make` and tells whether it asks for a plain environment."""

from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec


def plain_request(
    spec: EnvSpec, kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], int | None] | None:
    """What `gymnasium.make(spec, **kwargs)` would build, if that is one bare environment.

    Returns:
        The constructor's arguments and the time limit; None if there would be a render mode or
        wrappers other than Gymnasium's checks and time limit, or if the limit is invalid.
    """
    arguments = dict(kwargs)
    arguments.pop("disable_env_checker", None)
    limit = arguments.pop("max_episode_steps", None)
    if limit is None:
        limit = spec.max_episode_steps
    elif type(limit) is int and limit == -1:
        limit = None
    arguments = {**spec.kwargs, **arguments}
    if spec.additional_wrappers or arguments.pop("render_mode", None) is not None:
        return None
    if limit is not None and (type(limit) is not int or limit < 1):
        return None
    return arguments, limit

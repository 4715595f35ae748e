"""Episodes to and from Minari's datasets."""

import contextlib
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec

import rl_mind._shared_collect as collect
from rl_mind._common import require
from rl_mind._shared_collect import InfoKeys, InfoReader, KeepDtype, SpaceError
from rl_mind._shared_core import Tree, copy_tree, keyed_items, map_tensors
from rl_mind.core import Action, make_struct
from rl_mind.data import Episode
from rl_mind.env import VecEnv, WithInfo

ID = r"[-\w/]+-v\d+"


def to_minari(
    dataset_id: str, episodes: Iterable[Episode[Any, Any]], env: VecEnv[Tree], **metadata: Any
) -> Any:
    """Store `episodes` as a new local Minari dataset, without loss, and return it.

    Of an action, only its `value` is kept. The info of `WithInfo` observations becomes `infos`.

    Args:
        dataset_id: Such as `"cartpole/expert-v0"`. It must be new.
        episodes: As an `EpisodeCollector` or `record_episodes` gives them.
        env: The environment that they were played in, for its spaces and its spec.
        **metadata: For `minari.create_dataset_from_buffers`, such as `author` or `description`.
    """
    minari = require("minari", "A Minari dataset")
    collect.check_not_vector_env(env)
    check_new_id(dataset_id)
    make_buffer = minari.data_collector.EpisodeBuffer
    buffers = [make_buffer(**_fields(episode, env)) for episode in episodes]
    if not buffers:
        raise ValueError("episodes is empty: a dataset needs at least one")
    both = {"observation_space": env.observation_space, "action_space": env.action_space}
    options = {"env": _spec_of(env), "jpeg_encoding": False, **both, **metadata}
    folder = minari.storage.get_dataset_path(dataset_id)
    with contextlib.ExitStack() as undo, warnings.catch_warnings():
        if not folder.exists():  # Half a dataset would load, and would block its id.
            undo.callback(shutil.rmtree, folder, ignore_errors=True)
        warnings.filterwarnings("ignore", ".* is (set to )?None")  # One for each absent metadata.
        dataset = minari.create_dataset_from_buffers(dataset_id, buffers, **options)
        undo.pop_all()
    return dataset


def check_new_id(dataset_id: str) -> None:
    """Refuse what Minari would, but only after the work is done."""
    minari = require("minari", "A Minari dataset")
    if not re.fullmatch(ID, dataset_id):
        raise ValueError(
            f"a Minari id ends in a version, as cartpole/expert-v0 does; got {dataset_id!r}"
        )
    minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
    if minari.storage.get_dataset_path(dataset_id).exists():
        raise ValueError(f"the Minari dataset {dataset_id} already exists. Choose another id.")


def from_minari(
    dataset: Any, *, keep_dtype: KeepDtype = False, info_keys: InfoKeys = ()
) -> list[Episode[Action, Any]]:
    """The episodes of a Minari dataset, with the tensors that a `VecEnv` would have given.

    An episode that ends with no termination counts as cut short. One with a flag before its end is
    split there. Parts of a Dict observation that are text are left out, with a warning.

    Args:
        dataset: A `minari.MinariDataset`, or the id of a local one. Nothing is downloaded.
        keep_dtype: As for `VecEnv`.
        info_keys: As for `VecEnv.observe_info`.
    """
    if isinstance(dataset, str):
        dataset = require("minari", "A Minari dataset").load_dataset(dataset)
    try:
        to_obs = collect.observation_converter(_without_text(dataset.observation_space), keep_dtype)
        to_actions = collect.observation_converter(dataset.action_space)
    except SpaceError as error:
        cause = str(error).partition(". ")[0]
        raise SpaceError(f"{cause}. Convert the dataset's iterate_episodes() yourself.") from None
    reader = InfoReader(info_keys) if info_keys else None
    episodes: list[Episode[Action, Any]] = []
    for data in dataset.iterate_episodes():
        obs = to_obs(data.observations)
        if reader is not None:
            obs = WithInfo(obs, make_struct(reader.read(data.infos or {}, range(len(data) + 1))))
        episodes += _split(data, obs, Action(to_actions(data.actions)))
    return episodes


def _without_text(space: Space[Any]) -> Space[Any]:
    if not isinstance(space, spaces.Dict):
        return space
    if texts := [
        key
        for key, part in space.items()
        if isinstance(part, spaces.Text) or part.dtype == np.dtype(str)
    ]:
        warnings.warn(f"The observations' {texts} are text, and are left out.", stacklevel=3)
    return spaces.Dict([(key, _without_text(x)) for key, x in space.items() if key not in texts])


def _split(data: Any, obs: Any, action: Action) -> Iterator[Episode[Action, Any]]:
    reward = torch.tensor(data.rewards, dtype=torch.get_default_dtype(), device="cpu").flatten()
    if len(obs) != len(reward) + 1 or len(action) != len(reward):
        raise ValueError(
            f"episode {data.id} of the dataset has {len(obs)} observations, {len(action)} actions "
            f"and {len(reward)} rewards. It needs one more observation than it has steps."
        )
    ends = np.flatnonzero(np.logical_or(data.terminations, data.truncations)) + 1
    for start, end in pairwise(sorted({0, *ends.tolist(), len(reward)})):
        steps = obs[start:end], action[start:end], reward[start:end]
        yield Episode(*steps, copy_tree(obs[end]), bool(data.terminations[end - 1]))


def _fields(episode: Episode[Any, Any], env: VecEnv[Tree]) -> dict[str, Any]:
    if not isinstance(episode, Episode):
        raise TypeError(f"episodes must hold Episodes, got a {type(episode).__name__}")
    obs, infos = map_tensors(lambda tensor: tensor.detach().cpu(), episode.all_obs), {}
    if isinstance(obs, WithInfo):
        obs, infos = obs.value, {key: x.numpy() for key, x in keyed_items(obs.info).items()}
    steps = len(episode)
    is_last = np.arange(steps) == steps - 1
    return {
        "observations": collect.action_converter(env.observation_space, steps + 1, "obs")(obs),
        "actions": collect.action_converter(env.action_space, steps)(episode.action.value),
        "rewards": episode.reward.detach().cpu().double().numpy(),
        "terminations": is_last & episode.terminated,
        "truncations": is_last & (not episode.terminated),
        "infos": infos,
    }


def _spec_of(env: VecEnv[Tree]) -> EnvSpec | None:
    """What makes the environment again, if it has an id and arguments that JSON can hold."""
    if env.backend == "native":
        return None
    with contextlib.closing(env.make_copy()) as made, contextlib.suppress(TypeError, ValueError):
        spec = made.spec
        if spec is not None and all(x.kwargs is not None for x in spec.additional_wrappers):
            return EnvSpec.from_json(spec.to_json())
    return None

"""The async back end: the sync one, shared out among worker processes."""

from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from rl_mind._shared_core import StateDict
from rl_mind.env._backends._layout import merge_infos, split_reset_mask
from rl_mind.env._backends._pool import Pool
from rl_mind.env._backends._protocol import BackendName, Batch, Info, Outcome, Seeds
from rl_mind.env._backends._sync import check_same_spaces
from rl_mind.env._recipe import Recipe


class AsyncCopies:
    """`num_envs` environments in `num_workers` processes, with the methods of `SyncCopies`."""

    name: BackendName = "async"

    def __init__(
        self, recipe: Recipe, num_envs: int, num_workers: int, timeout: float | None
    ) -> None:
        bounds = [num_envs * worker // num_workers for worker in range(num_workers + 1)]
        self._num_envs, self._timeout = num_envs, timeout
        self._shares = [slice(start, stop) for start, stop in pairwise(bounds)]
        self._pool = Pool(recipe, [range(num_envs)[share] for share in self._shares], timeout)
        spaces, self.metadata, self.render_mode = self._pool.greetings[0]
        self.single_observation_space, self.single_action_space = spaces
        try:
            check_same_spaces(bounds[:-1], [greeting[0] for greeting in self._pool.greetings])
        except ValueError:
            self.close()
            raise

    def reset(self, *, seed: Seeds, options: Info | None) -> tuple[Batch, Info]:
        options, mask = split_reset_mask(options, self._num_envs)
        requests = [(seed[share], options, mask[share]) for share in self._shares]
        return _join(self._pool.ask("reset_some", requests)), self.last_info()

    def advance(self, actions: Batch) -> Outcome:
        requests = [(_rows(actions, share),) for share in self._shares]
        outcome: Outcome = _join(self._pool.ask("advance", requests))
        return outcome

    def last_info(self) -> Info:
        return merge_infos(list(chain(*self._pool.ask("infos"))))

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        return list(chain(*self._pool.ask("call", [(name, args, kwargs)] * len(self._shares))))

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self._pool.ask("set_attr", [(name, values[share]) for share in self._shares])

    def state_dict(self) -> StateDict:
        copies = chain(*(state["copies"] for state in self._pool.ask("state_dict")))
        return {"simulator": None, "copies": list(copies)}

    def new_copies(self, recipe: Recipe) -> "AsyncCopies":
        return AsyncCopies(recipe, self._num_envs, len(self._shares), self._timeout)

    def replay(self, states: Sequence[Mapping[str, Any]]) -> None:
        try:
            self._pool.ask("replay", [(states[share],) for share in self._shares])
        except RuntimeError as error:
            raise ValueError(str(error)) from None

    def close(self) -> None:
        self._pool.close()


def _rows(batch: Batch, share: slice) -> Batch:
    if isinstance(batch, dict):
        return {key: _rows(part, share) for key, part in batch.items()}
    return tuple(_rows(part, share) for part in batch) if isinstance(batch, tuple) else batch[share]


def _join(batches: Sequence[Batch]) -> Batch:
    if isinstance(batches[0], dict):
        return {key: _join([batch[key] for batch in batches]) for key in batches[0]}
    if isinstance(batches[0], tuple):
        return tuple(map(_join, zip(*batches, strict=True)))
    return np.concatenate(batches)

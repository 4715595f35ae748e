"""The back end that steps through whatever a user has assigned to `gym_env`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from rl_mind.env._backends._protocol import Batch, Outcome
from rl_mind.env._backends._simulator import Simulator, all_final_observations

Endings = dict[int, tuple[object, object, object]]
"""By environment: the new first observation, the final one as given out, and a copy of that."""

_REMEDY = (
    "Wrap each environment instead, with VecEnv(..., wrappers=[...]), or use same_step_reset=False."
)


class Wrapped(Simulator):
    """Refuses what would make `next_obs` false. `endings` gives those from below the wrappers."""

    def __init__(
        self,
        vector_env: VectorEnv[Any, Any, Any],
        mode: AutoresetMode,
        endings: Callable[[], Endings],
    ) -> None:
        own_mode = AutoresetMode(getattr(vector_env.unwrapped, "autoreset_mode", mode))
        if own_mode is not mode:
            raise ValueError(
                f"gym_env must reset as this VecEnv does ({mode}), but {vector_env} has "
                f"{own_mode}: make its autoreset_mode agree with same_step_reset"
            )
        super().__init__(vector_env)
        self._same_step, self._endings = mode is AutoresetMode.SAME_STEP, endings

    def _advance_by_step(self, actions: Batch) -> Outcome:
        outcome = obs, _, _, terminated, truncated = super()._advance_by_step(actions)
        if self._same_step and (ended := np.logical_or(terminated, truncated)).any():
            finals = all_final_observations(self._simulator, self._info, ended, _REMEDY)
            rows = list(iterate(self._simulator.observation_space, obs))
            for index, (first, final, original) in self._endings().items():
                untouched = finals.get(index) is final and data_equivalence(final, original, True)
                if untouched and not _same_values(rows[index], first):
                    raise RuntimeError(
                        f'{self._simulator} changes observations but not info["final_obs"], so '
                        f"next_obs would be false at the end of an episode. {_REMEDY}"
                    )
        return outcome


def _same_values(one: Any, other: Any) -> bool:
    """Whatever their dtypes, since `next_obs` is cast to that of the space."""
    if isinstance(one, dict | tuple) or isinstance(other, dict | tuple):
        return data_equivalence(one, other, exact=True)
    return np.array_equal(one, np.asarray(other, np.asarray(one).dtype), equal_nan=True)

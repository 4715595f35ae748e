"""What rl-mind-eval uses of this distribution's private files. It is not for users."""

from rl_mind.collectors._episodes import DEFAULT_MAX_STEPS, StackedEpisodeCollector, endless_episode
from rl_mind.collectors._resumable import is_collecting, watch_finished
from rl_mind.collectors._sharing import claim, env_state, info_withheld, load_env_state
from rl_mind.collectors._waiting import without_terminal
from rl_mind.env._actions import action_converter
from rl_mind.env._backends._layout import batch_rows
from rl_mind.env._backends._vendors import check_not_vector_env
from rl_mind.env._info import InfoKeys, InfoReader
from rl_mind.env._observations import KeepDtype, SpaceError, observation_converter
from rl_mind.env._recipe import Env, EnvSource, Wrapper, make_gym_env
from rl_mind.env._stacked import members_of, stacked

__all__ = [
    "DEFAULT_MAX_STEPS",
    "Env",
    "EnvSource",
    "InfoKeys",
    "InfoReader",
    "KeepDtype",
    "SpaceError",
    "StackedEpisodeCollector",
    "Wrapper",
    "action_converter",
    "batch_rows",
    "check_not_vector_env",
    "claim",
    "endless_episode",
    "env_state",
    "info_withheld",
    "is_collecting",
    "load_env_state",
    "make_gym_env",
    "members_of",
    "observation_converter",
    "stacked",
    "watch_finished",
    "without_terminal",
]

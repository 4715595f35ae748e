"""What rl-mind-eval uses of this distribution's private files. It is not for users."""

from rl_mind.collectors._base import Collector as Collector
from rl_mind.collectors._base import without_terminal as without_terminal
from rl_mind.collectors._episodes import DEFAULT_MAX_STEPS as DEFAULT_MAX_STEPS
from rl_mind.collectors._episodes import StackedEpisodeCollector as StackedEpisodeCollector
from rl_mind.collectors._episodes import endless_episode as endless_episode
from rl_mind.collectors._resumable import is_collecting as is_collecting
from rl_mind.collectors._resumable import watch_finished as watch_finished
from rl_mind.collectors._sharing import claim as claim
from rl_mind.collectors._sharing import env_state as env_state
from rl_mind.collectors._sharing import info_withheld as info_withheld
from rl_mind.collectors._sharing import load_env_state as load_env_state
from rl_mind.env._actions import action_converter as action_converter
from rl_mind.env._backends._layout import batch_rows as batch_rows
from rl_mind.env._backends._vendors import check_not_vector_env as check_not_vector_env
from rl_mind.env._info import InfoKeys as InfoKeys
from rl_mind.env._info import InfoReader as InfoReader
from rl_mind.env._observations import KeepDtype as KeepDtype
from rl_mind.env._observations import SpaceError as SpaceError
from rl_mind.env._observations import observation_converter as observation_converter
from rl_mind.env._recipe import Env as Env
from rl_mind.env._recipe import EnvSource as EnvSource
from rl_mind.env._recipe import Wrapper as Wrapper
from rl_mind.env._recipe import make_gym_env as make_gym_env
from rl_mind.env._stacked import members_of as members_of
from rl_mind.env._stacked import stacked as stacked

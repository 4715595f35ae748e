"""Reads the model of an environment, in whichever form that keeps it."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.toy_text.blackjack import BlackjackEnv

from rl_mind.envs._grid.base import GridWorldBase
from rl_mind.envs._tabular.blackjack import blackjack_model
from rl_mind.envs._tabular.model import TabularModel, from_outcomes

# These change no observation, action or reward.
_HARMLESS = (
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
    *(wrappers.RecordEpisodeStatistics, wrappers.RecordVideo, wrappers.RenderCollection),
)


def tabular_model(env: gym.Env[Any, Any] | str) -> TabularModel:
    """The transition probabilities, rewards and terminal states of an environment, or of its id.

    It serves GridWorld, whose states are its cells, the maze, Blackjack, and any environment with
    FrozenLake's `P` and `initial_state_distrib`, such as the random walk, CliffWalking and Taxi.

    Raises:
        ValueError: If there is no model, or a wrapper or an option would make it untrue.
    """
    env = gym.make(env) if isinstance(env, str) else env
    while isinstance(env, _HARMLESS):
        env = env.env
    if isinstance(env, gym.Wrapper):
        raise ValueError(
            f"the wrapper {type(env).__name__} may change the rules, so the model is unknown: "
            "pass env.unwrapped for the model without it"
        )
    if not isinstance(env, gym.Env):
        raise TypeError(
            f"env must be one Gymnasium environment or an id, got {type(env).__name__}: "
            "for a VecEnv, pass env.make_copy()"
        )
    if isinstance(env, GridWorldBase):
        return _grid_model(env)
    if isinstance(env, BlackjackEnv):
        return blackjack_model(env.natural, env.sab)
    if hasattr(env, "mdp"):
        return _maze_model(env.mdp)
    if getattr(env, "fickle_passenger", False):
        raise ValueError("Taxi's states do not show a fickle passenger: leave out fickle_passenger")
    if not (hasattr(env, "P") and hasattr(env, "initial_state_distrib")):
        raise ValueError(
            f"{type(env).__name__} has no tabular model. Choose an environment such as "
            "FrozenLake-v1, or give yours a P and an initial_state_distrib like FrozenLake's."
        )
    return from_outcomes(env.P, env.initial_state_distrib)


def _grid_model(env: GridWorldBase[Any]) -> TabularModel:
    rules, cells = env._rules, np.arange(env.h * env.w)
    moves, chances = np.arange(4)[:, None], np.ones(1)
    terminal = env.obstacle_mask.flatten()
    terminal[np.ravel_multi_index(env.pos_goal, (env.h, env.w))] = True
    probability, start = np.tile(chances, (len(cells), 4, 1)), rules.grid_map.start_probabilities
    next_state, reward = rules.next_cell[:, moves], rules.reward[:, moves]
    return TabularModel(probability, next_state, reward, terminal, start.flatten(), cells)


def _maze_model(mdp: Any) -> TabularModel:
    """A maze pays for the action taken *in* its goal, so its end is one more state."""
    end = mdp.nb_states
    outcomes = {end: {action: [(1.0, end, 0.0, True)] for action in range(4)}}
    for state in range(end):
        outcomes[state] = {
            action: [(1.0, end, reward, True)]
            if state in mdp.terminal_states
            else [(chances[to], to, reward, False) for to in chances.nonzero()[0]]
            for action, (chances, reward) in enumerate(zip(mdp.P[state], mdp.r[state], strict=True))
        }
    return from_outcomes(outcomes, np.append(mdp.P0, 0), [*range(end), 0])

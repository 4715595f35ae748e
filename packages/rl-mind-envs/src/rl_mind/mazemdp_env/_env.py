"""A `mazemdp` maze as a Gymnasium environment."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rl_mind.batched._inputs import checked_int
from rl_mind.mazemdp_env._build import build_maze
from rl_mind.mazemdp_env._drawing import Drawing, Recorder, picture, state_table

Picture = NDArray[np.uint8] | None
_TITLE = "MDP studies"


class MazeMDPEnv(gym.Env[int, int]):
    """A maze whose model is known, for dynamic programming and tabular methods.

    Observations are states: the free cells, numbered down each column from the top left. Actions
    are 0 north, 1 south, 2 east and 3 west. An action taken *in* a terminal state pays 1 and ends
    the episode. With `hit`, walking into a wall pays -0.5 instead, in any state.

    Args:
        render_mode: With `"rgb_array"`, `render` and the `draw_` methods return pictures.
            Otherwise the `draw_` methods show them: as a widget in a notebook, else in a window.
        kwargs: The maze: `width` and `height` (10), `hit` (false), `start_states` (all), and either
            `ratio` (0.2) with `seed`, for random walls and the last state as the goal, or `walls`
            (cell numbers, counted like states but walls included) with `terminal_states`.
            With no `seed`, each instance is a different maze.

    Attributes:
        nb_states: The number `S` of states.
        P: `[S, 4, S]` transition probabilities.
        r: `[S, 4]` rewards.
        gamma: The discount factor, 0.9.
        terminal_states: The list of terminal states.
        coord_x: Each state's row.
        coord_y: Each state's column.
        mdp: The underlying `mazemdp.mdp.Mdp`.
    """

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 5}  # noqa: RUF012

    def __init__(
        self, render_mode: str | None = None, kwargs: Mapping[str, Any] | None = None
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode must be 'rgb_array' or 'human', got {render_mode!r}")
        self.render_mode = render_mode
        maze = build_maze(kwargs or {})
        self.mdp = maze.mdp
        self.nb_states: int = maze.nb_states
        self.P: NDArray[np.float64] = self.mdp.P
        self.r: NDArray[np.float64] = self.mdp.r
        self.gamma: float = self.mdp.gamma
        self.terminal_states: list[int] = self.mdp.terminal_states
        self.coord_x: NDArray[np.float64] = maze.coord_x
        self.coord_y: NDArray[np.float64] = maze.coord_y
        self.observation_space = gym.spaces.Discrete(self.nb_states)  # type: ignore[assignment]
        self.action_space = gym.spaces.Discrete(4)  # type: ignore[assignment]
        self._drawing = Drawing(f"Maze {maze.width}×{maze.height}")

    # `mdp.reset` and `mdp.step` draw from NumPy's global generator, which no seed here reaches.
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start in a start state or, with `options={"uniform": True}`, in any state."""
        super().reset(seed=None if seed is None else int(seed))
        uniform = options is not None and options.get("uniform", False)
        state = self._sample(np.ones(self.nb_states) if uniform else self.mdp.P0)
        self.mdp.timestep = 0
        self._move_to(state)
        return state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Move the agent; the info holds the transition's probabilities."""
        mdp, state = self.mdp, self.mdp.current_state
        if state is None:
            raise gym.error.ResetNeeded("Call reset() before step()")
        if np.ndim(action) != 0 or action not in (0, 1, 2, 3):
            raise ValueError(f"action must be 0, 1, 2 or 3, got {action!r}")
        probabilities, reward = mdp.P[state, int(action)].copy(), mdp.r[state, int(action)]
        terminated = state in mdp.terminal_states
        self._move_to(self._sample(probabilities))
        mdp.timestep += 1
        truncated = mdp.timeout is not None and mdp.timestep >= mdp.timeout
        info = {"State transition probabilities": probabilities, "reward's noise value": 0.0}
        return mdp.current_state, reward, terminated, truncated, info

    def sample_transition(self) -> tuple[int, int, int]:
        """A uniformly drawn `(state, action)` and its next state. The agent does not move."""
        state, action = self.np_random.integers((self.nb_states, 4)).tolist()
        return state, action, self._sample(self.mdp.P[state, action])

    def set_timeout(self, timeout: int | None) -> None:
        """Truncate episodes at `timeout` steps, on top of any `max_episode_steps`."""
        self.mdp.timeout = None if timeout is None else checked_int("timeout", timeout, 1)

    def set_no_agent(self) -> None:
        """Leave the agent out of drawings."""
        self.mdp.has_state = False

    def set_title(self, title: str) -> None:
        """Set the title that `render` draws."""
        self._drawing = replace(self._drawing, title=title)

    def render(self) -> Picture:
        """Draw the maze and the agent, with the values and the policy last drawn."""
        agent = self.mdp.current_state if self._drawing.agent is None else self._drawing.agent
        drawing = replace(self._drawing, agent=agent if self.mdp.has_state else None)
        plotter = self.mdp.plotter
        if self.render_mode == "rgb_array":
            return picture(plotter.maze_attr, drawing)
        if plotter.using_notebook:  # As the next step of `mazemdp`'s widget.
            v, policy = (np.array([]) if t is None else t for t in (drawing.v, drawing.policy))
            plotter.render(v=v, policy=policy, agent_state=drawing.agent, title=drawing.title)
        else:
            plotter.display(picture(plotter.maze_attr, drawing), "human")
        return None

    def init_draw(self, title: str, recorder: Recorder | None = None) -> Picture:
        """Draw the bare maze."""
        return self.draw_v_pi_a(None, None, None, title, recorder)

    def draw_v(
        self, v: ArrayLike, title: str = _TITLE, recorder: Recorder | None = None
    ) -> Picture:
        """Draw state values `[S]` or action values `[S, 4]`."""
        return self.draw_v_pi_a(v, None, None, title, recorder)

    def draw_pi(
        self, policy: ArrayLike, title: str = _TITLE, recorder: Recorder | None = None
    ) -> Picture:
        """Draw a policy, `[S]` actions or `[S, 4]` probabilities, as arrows."""
        return self.draw_v_pi_a(None, policy, None, title, recorder)

    def draw_v_pi(
        self, v: ArrayLike, policy: ArrayLike, title: str = _TITLE, recorder: Recorder | None = None
    ) -> Picture:
        """Draw values and a policy."""
        return self.draw_v_pi_a(v, policy, None, title, recorder)

    def draw_v_pi_a(
        self,
        v: ArrayLike | None,
        policy: ArrayLike | None,
        agent_pos: int | None,
        title: str = _TITLE,
        recorder: Recorder | None = None,
    ) -> Picture:
        """Draw values and a policy, with the agent in state `agent_pos` (`None`: where it is).

        An enabled `recorder` captures the picture instead.
        """
        if agent_pos is not None and agent_pos not in range(self.nb_states):
            raise ValueError(f"agent_pos must be from 0 to {self.nb_states - 1}, got {agent_pos!r}")
        self._drawing = Drawing(
            title,
            state_table("v", v, self.nb_states),
            state_table("policy", policy, self.nb_states),
            None if agent_pos is None else int(agent_pos),
        )
        if recorder is not None and recorder.enabled:
            recorder.capture_frame()
            return None
        return self.render()

    def _move_to(self, state: int) -> None:
        self.mdp.current_state = state
        if self._drawing.agent is not None:
            self._drawing = replace(self._drawing, agent=None)

    def _sample(self, weights: NDArray[np.float64]) -> int:
        cumulated = weights.cumsum()
        return int(cumulated.searchsorted(self.np_random.random() * cumulated[-1], side="right"))

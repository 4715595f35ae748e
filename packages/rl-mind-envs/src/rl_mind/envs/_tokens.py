"""A language task in miniature: a prompt, an answer token by token, and a verdict."""

from functools import partial

import numpy as np
from gymnasium import spaces

from rl_mind.batched._base import Array, Flags, Rewards
from rl_mind.batched._inputs import checked_int
from rl_mind.envs import _array_task
from rl_mind.envs._checks import refuse_rendering


class TokenReversalEnv(_array_task.ArrayTask):
    """Write a prompt backwards, one token at a time (id `TokenReversal-v0`).

    Action: `Discrete(n_tokens + 1)`, the answer's next token. 0 ends the answer.
    Observation: `MultiDiscrete` `[2, max_length]`: the prompt and the answer so far, padded with 0.
    Start: a prompt of 1 to `max_length` tokens, each length and each token as likely as another.
    Reward: 1 at the last step if the whole answer is right, and 0 otherwise.
    Ending: the token 0 terminates, and so does an answer of `max_length` tokens.

    Args:
        n_tokens: The size of the vocabulary, without 0. At most 1,024.
        max_length: The length of the longest prompt, at most 1,024.
    """

    def __init__(self, n_tokens: int = 4, max_length: int = 3, render_mode: None = None) -> None:
        refuse_rendering(render_mode)
        self.n_tokens = checked_int("n_tokens", n_tokens, 1, 1024)
        self.max_length = checked_int("max_length", max_length, 1, 1024)
        self.max_steps = self.max_length + 1  # Never reached, so no answer counts as cut short.
        sizes = np.full((2, self.max_length), self.n_tokens + 1)
        self.observation_space = spaces.MultiDiscrete(sizes)
        self.action_space = spaces.Discrete(self.n_tokens + 1)

    def _starts(self, generator: np.random.Generator, n: int) -> Array:
        draws = generator.random((n, 1 + self.max_length))  # For the length, and for each token.
        is_used = np.arange(self.max_length) <= draws[:, :1] * self.max_length
        prompts = (1 + draws[:, 1:] * self.n_tokens).astype(np.int64) * is_used
        return np.stack([prompts, np.zeros_like(prompts)], 1)

    def _move(self, states: Array, actions: Array) -> tuple[Array, Rewards, Flags, Flags]:
        states = states.copy()
        prompts, answers = states[:, 0], states[:, 1]
        answers[np.arange(len(states)), (answers == 0).argmax(1)] = actions
        ended = (actions == 0) | (answers[:, -1] != 0)
        # Past the prompt's start these indices turn negative, and so read its padding.
        backwards = (prompts != 0).sum(1, keepdims=True) - 1 - np.arange(self.max_length)
        solved = ended & (answers == np.take_along_axis(prompts, backwards, 1)).all(1)
        return states, solved.astype(np.float64), ended, solved


make_vec = partial(_array_task.make_vec, TokenReversalEnv)

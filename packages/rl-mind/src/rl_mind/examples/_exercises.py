"""Examples as homework: their text, without the bodies of their targets and losses."""

import ast
import re

# `estimate` gives the advantages and the critic's targets of an actor-critic.
_LEFT_OUT = re.compile(r"\w+_target|\w+_loss|\w+_update|estimate|upper_bound")

UNCHECKABLE = (
    *("bandit", "dyna_q", "grpo", "her", "imitation", "monte_carlo", "q_learning", "sarsa"),
    *("tile_coding", "value_iteration"),
)
"""The examples that cannot train on the tasks of `rl-mind check`."""


def as_exercise(source: str) -> tuple[str, list[str]]:
    """`source` with its targets and losses left to be written, and the names of those functions.

    Each keeps its decorators, its signature and its docstring, which it must have.
    """
    functions = [
        node
        for node in ast.parse(source).body
        if isinstance(node, ast.FunctionDef) and _LEFT_OUT.fullmatch(node.name)
    ]
    lines = source.splitlines(keepends=True)
    for function in reversed(functions):  # From the end, so that the line numbers stay true.
        assert ast.get_docstring(function), f"{function.name} needs a docstring."
        body = slice(function.body[0].end_lineno, function.end_lineno)
        lines[body] = ["    raise NotImplementedError\n"]
    return "".join(lines), [function.name for function in functions]

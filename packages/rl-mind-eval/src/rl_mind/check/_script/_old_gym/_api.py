"""Telling which `gym` a program expects, from what it does with `step` and `reset`."""

import ast
import contextlib
from collections.abc import Iterable
from pathlib import Path

from rl_mind._common import UsageError

from ..._imports import is_notebook
from .._notebook import cells


class Api:
    """The form that `gym` has in this process."""

    step_gives_five = False  # `terminated, truncated` in place of `done`
    reset_gives_pair = False  # `obs, info` in place of `obs`


def read_api(files: Iterable[Path]) -> tuple[bool, bool]:
    """Whether `step` gives five values, and `reset` a pair. If both forms occur, the newer wins."""
    nodes: list[ast.AST] = []
    for path in files:
        with contextlib.suppress(OSError, UsageError, SyntaxError, ValueError):  # the run tells
            for source in cells(path).values() if is_notebook(path) else [path.read_bytes()]:
                nodes += ast.walk(ast.parse(source))
    code = {ast.unparse(x) for x in nodes if isinstance(x, ast.Assign | ast.Call | ast.Subscript)}

    steps, outcomes, targets = _uses(nodes, "step")
    five = any(len(x) == 5 for x in targets) or any(f"{x}[4]" in code for x in steps + outcomes)
    four = not five and any(len(x) == 4 and not x[-1].startswith("*") for x in targets)

    resets, states, targets = _uses(nodes, "reset")
    # Beside an old `step`, `x, speed = env.reset()` and `state[0]` only take a state apart.
    pair = any(len(x) == 2 and (five or x[1].strip("*_") in ("", "info", "infos")) for x in targets)
    signs_of_pair = {f"{call}[0]" for call in resets}
    for state in [] if four else states:
        signs_of_pair |= {f"{state} = {state}[0]", f"isinstance({state}, tuple)"}
        if five and not any("new_step_api" in text for text in code):
            signs_of_pair.add(f"{state}[0]")
    pair = pair or bool(signs_of_pair & code)
    return five or (pair and not four), pair or (five and not states)


def _uses(nodes: list[ast.AST], method: str) -> tuple[list[str], list[str], list[list[str]]]:
    """The calls of `method`, the variables that hold its result, and the names it is split into."""
    calls = [x for x in nodes if isinstance(x, ast.Call) and getattr(x.func, "attr", "") == method]
    # Agents and optimisers have a `step` too.
    calls = [x for x in calls if "env" in ast.unparse(x.func).lower()] or calls
    texts = [text for text in map(ast.unparse, calls) if "return_info" not in text]
    assigned = [(x.targets[0], ast.unparse(x.value)) for x in nodes if isinstance(x, ast.Assign)]
    variables = [ast.unparse(target) for target, value in assigned if value in texts]
    targets = [
        [ast.unparse(name) for name in target.elts]
        for target, value in assigned
        if isinstance(target, ast.Tuple | ast.List) and value in texts + variables
    ]
    return texts, variables, targets

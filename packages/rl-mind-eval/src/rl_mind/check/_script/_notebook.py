"""A notebook's code cells as plain Python, without IPython."""

import importlib
import json
import re
import runpy
import sys
from pathlib import Path
from typing import Any

from rl_mind._common import UsageError

_HERE = f"__import__('importlib').import_module({__name__!r})"
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+)(.*)\n?")
_TIME = re.compile(r"([ \t]*(?:[\w., ]+=[ \t]*)?)%time[ \t]+(?=[^\s#])")
_MAGIC = re.compile(
    r"([ \t]*)(?:([\w.]+)[ \t]*=[ \t]*)?"
    r"((?:[%!?]|(?:pip3?|conda) install |[\w.*]+\?\??[ \t]*$)(?:.*\\\n)*.*)\n?",
    re.MULTILINE,
)
# Strings, comments and escaped line ends are single tokens, which hides what they hold.
_TOKEN = re.compile(r"""('''|\"\"\"|'|")(?:\\.|[^\\])*?\1|#[^\n]*|\\\n|.""", re.DOTALL)


def cells(path: Path) -> dict[int, str]:
    """Each code cell's Python, line for line, by its number among all the cells (from 1)."""
    try:
        sources = {
            number: "".join(cell["source"])
            for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1)
            if cell["cell_type"] == "code"
        }
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, KeyError, TypeError) as error:
        cause = "it is not JSON" if isinstance(error, ValueError) else "it has no list of cells"
        raise UsageError(
            f"{path} is not a notebook: {cause}. Save it again from Jupyter or Colab, "
            "or give its code as a .py file."
        ) from error
    return {number: _python(re.sub(r"\r\n?", "\n", text)) for number, text in sources.items()}


def _python(text: str) -> str:
    if magic := _CELL_MAGIC.match(text):
        name, words, body = magic[1], magic[2].split(), text[magic.end() :]
        if name in ("writefile", "file") and words:
            return f"{_HERE}.write_file({words!r}, {body!r})"
        keep = name in ("time", "capture")
        return "\n" * magic[0].count("\n") + _python(body) if keep else ""
    if indent := re.match(r"\n*([ \t]+)[^\s#]", text):  # IPython forgives an indented cell
        text = re.sub(f"(?m)^{indent[1]}", "", text)
    code = ""
    while text:  # one statement at a time: a magic can only stand where a statement begins
        if timed := _TIME.match(text):
            text = timed[1] + text[timed.end() :]
        if magic := _MAGIC.match(text):
            words, end = magic[3].replace("\\\n", " ").split(), magic.end()
            run = f"{_HERE}.run_file({words[1:]!r}, globals())" if words[0] == "%run" else "pass"
            code += magic[1] + (f"{magic[2]} = []" if magic[2] else run)
            code += "\n" * magic[0].count("\n")
        else:
            end = _end_of_statement(text)
            code += text[:end]
        text = text[end:]
    return code


def _end_of_statement(text: str) -> int:
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(text)


def write_file(words: list[str], text: str) -> None:
    """What `%%writefile` becomes. It never writes outside the current folder."""
    path = Path(words[-1].strip("'\""))
    if not path.resolve().is_relative_to(Path.cwd().resolve()):
        path = Path(path.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a" if {"-a", "--append"} & set(words) else "w", encoding="utf-8") as file:
        file.write(text.removesuffix("\n") + "\n")
    importlib.invalidate_caches()


def run_file(words: list[str], namespace: dict[str, Any]) -> None:
    """What `%run` becomes: the file runs as `__main__`, and leaves its names behind."""
    start = next(i for i, word in enumerate(words) if not word.startswith("-"))
    name, *arguments = (word.strip("'\"") for word in words[start:])
    if name.endswith(".ipynb"):
        for number, source in cells(Path(name)).items():
            exec(compile(source, f"{name}, cell {number}", "exec"), namespace)
        return
    before, sys.argv = sys.argv, [name, *arguments]
    try:
        given = namespace if "-i" in words[:start] else None
        names = runpy.run_path(name.removesuffix(".py") + ".py", given, "__main__")
    finally:
        sys.argv = before
    namespace.update({key: value for key, value in names.items() if not key.startswith("__")})

"""What kind of file a program is, and which files belong to it, as far as its text tells."""

import re
from pathlib import Path

# By pattern, since the file may be a notebook or have a syntax error.
_IMPORT = re.compile(r"(?:\bfrom +([\w.]+) +)?\bimport +\(?([\w., ]+)")


def is_notebook(file: Path) -> bool:
    return file.suffix.lower() == ".ipynb"


def files_of(program: Path) -> list[Path]:
    """The program, and then the files that it imports, directly or not."""
    found = [program]
    for file in found:
        text = file.read_text("utf-8", "replace").replace("\\n", "\n")
        for package, names in _IMPORT.findall(text):
            modules = [package, *(f"{package}.{x}" for x in re.findall(r"[\w.]+", names))]
            stems = [x.strip(".").replace(".", "/") for x in modules if x.strip(".")]
            for folder in (file.parent, program.parent):
                paths = (folder / f"{x}{end}" for x in stems for end in (".py", "/__init__.py"))
                found += [x for x in dict.fromkeys(paths) if x.is_file() and x not in found]
    return found

"""Run import-linter's contracts, which are in pyproject.toml, on the five portions at once."""

import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from workspace import ROOT, merge_sources


def lint_imports(root: Path = ROOT) -> int:
    linter = Path(sysconfig.get_path("scripts"), "lint-imports")
    with tempfile.TemporaryDirectory() as folder:
        merge_sources(root, Path(folder))
        # The linter looks in its working folder first.
        command = [linter, "--no-cache", "--no-logo", root / "pyproject.toml"]
        return subprocess.run(list(map(str, command)), cwd=folder).returncode


if __name__ == "__main__":
    sys.exit(lint_imports())

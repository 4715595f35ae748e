import json
import re
import subprocess
import sys
from pathlib import Path

from workspace import ROOT

CODE = Path(__file__).with_name("user_code.py")
WRONG = {n for n, line in enumerate(CODE.read_text().splitlines(), 1) if line.endswith("# wrong")}


def report_of(*command):
    # From the root, so that mypy shares the settings and the cache of the project's own check.
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def test_mypy_flags_exactly_the_wrong_lines():
    report = report_of("mypy", CODE)
    assert set(map(int, re.findall(r"user_code\.py:(\d+): error", report))) == WRONG, report


def test_pyright_flags_exactly_the_wrong_lines():
    report = report_of("pyright", "--outputjson", "--pythonpath", sys.executable, CODE)
    errors = [x for x in json.loads(report)["generalDiagnostics"] if x["severity"] == "error"]
    assert {error["range"]["start"]["line"] + 1 for error in errors} == WRONG, report

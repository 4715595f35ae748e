"""The programs under `programs/`, as they stand or with a bug planted in them."""

import shutil
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

PROGRAMS = Path(__file__).with_name("programs")
SCRIPTS = PROGRAMS / "scripts"

# The finding that each kind of bug should get. None is for one that cannot be seen.
NAMES = {
    "broadcast": ["td-broadcast", "policy-broadcast", "log-prob-not-summed"],
    "bootstraps-past-termination": ["no-termination-mask", "truncation-wins"],
    "truncation-as-termination": ["time-limit-ends"],
    "bootstraps-from-next-episode": ["next-episode-observation", "return-crosses-episodes"],
    "reset-step-stored": ["reset-step-stored"],
    "wrong-target": [
        "rewards-late",
        "obs-for-next-obs",
        "argmax-for-max",
        "mean-or-min-for-max",
        "target-slip",
        "returns-backwards",
        "normalised-returns",
    ],
    "stale-observation": ["observation-not-advanced"],
    "no-bootstrap": ["frozen-target", "zero-bootstrap"],
    "target-not-delayed": ["target-is-online", "target-too-fast"],
    "mixes-rows": ["dueling-batch-mean", "wrong-axis"],
    "wrong-exploration": ["wrong-epsilon"],
    "not-trained": ["never-learns", "rsample-in-score"],
    "wrong-log-prob": ["logit-as-log-prob"],
    "stale-gradients": ["no-zero-grad"],
    "wrong-sign": ["actor-sign", "entropy-sign"],
    "advantage-not-detached": ["advantage-not-detached"],
    "wrong-tanh-correction": ["tanh-correction"],
    "action-not-scaled": ["action-not-rescaled"],
    "wrong-stored-action": ["wrong-stored-action"],
    "ratio-always-one": ["old-log-prob-recomputed"],
    "evaluation-mismatch": ["evaluation-statistics"],
    "wrong-discount": ["wrong-discount"],
    None: ["double-is-plain"],
}
EXPECTED = {kind: name for name, kinds in NAMES.items() for kind in kinds}


class Case(NamedTuple):
    """A program, with the edits that plant a bug of some kind, or with none."""

    path: Path
    kind: str | None = None
    edits: tuple = ()
    edited: Path | None = None  # The file that holds the bug, if it is not the one that is run.

    def source(self):
        text = (self.edited or self.path).read_text("utf-8")
        for old, new in self.edits:
            assert text.count(old) == 1, f"{self.path} must hold {old!r} once"
            text = text.replace(old, new)
        return text

    def load(self):
        module = sys.modules["planted_program"] = ModuleType("planted_program")
        exec(compile(self.source(), self.path, "exec"), vars(module))
        return module

    def written(self, folder, name):
        """Put a script, or its whole folder, into `folder`. Give the file to run."""
        if self.path.parent == SCRIPTS:
            (file := Path(folder, name + self.path.suffix)).write_text(self.source(), "utf-8")
            return file
        copy = shutil.copytree(self.path.parent, Path(folder, name))
        (copy / (self.edited or self.path).name).write_text(self.source(), "utf-8")
        return copy / self.path.name


def right_programs(group):
    return [Case(path) for path in sorted((PROGRAMS / group).glob("*.py"))]


def planted_bugs(group):
    bugs = tomllib.loads((PROGRAMS / group / "bugs.toml").read_text())["bug"]
    return [Case(PROGRAMS / group / f"{x['program']}.py", x["kind"], x["edits"]) for x in bugs]


def script_bugs():
    bugs = tomllib.loads((SCRIPTS / "bugs.toml").read_text("utf-8"))["bug"]
    return [
        Case(SCRIPTS / x["program"], x["kind"], x["edits"], SCRIPTS / x.get("file", x["program"]))
        for x in bugs
    ]


def right_scripts():
    return [Case(path) for path in dict.fromkeys(case.path for case in script_bugs())]

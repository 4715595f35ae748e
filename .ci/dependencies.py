"""Print a requirements file for the test suite, with the lowest or the newest dependencies."""

import argparse

from packaging.requirements import Requirement
from packaging.version import Version

from workspace import NAMES, ROOT, distributions

NEED_NUMPY_2 = ("minari",)
"""Left out of the lowest versions. tests/conftest.py then skips their tests."""


def lowest() -> dict[str, Version]:
    """The lowest version of each third-party package that the five accept together."""
    bounds: dict[str, Version] = {}
    for need in (need for member in distributions() for need in member.requirements):
        for bound in need.specifier:
            if need.name not in NAMES and bound.operator == ">=":
                bounds[need.name] = max(Version(bound.version), bounds.get(need.name, Version("0")))
    return bounds


def development() -> list[Requirement]:
    """What `hatch run extras` installs."""
    lines = (ROOT / ".ci" / "requirements.txt").read_text("utf-8").splitlines()
    return [Requirement(line) for line in lines if line and not line.startswith("#")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", choices=["lowest", "newest"])
    lines = [f"--editable packages/{name}" for name in NAMES] + list(map(str, development()))
    if parser.parse_args().versions == "lowest":
        lines += [f"{name}=={version}" for name, version in lowest().items()]
        lines = [line for line in lines if not line.startswith(NEED_NUMPY_2)]
    print("\n".join(lines))


if __name__ == "__main__":
    main()

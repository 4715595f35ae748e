"""Raise a distribution's version, its changelog and the meta-package's pin together."""

import argparse
import re
import sys
from pathlib import Path

from packaging.version import Version

from workspace import META, NAMES, Distribution, Refusal, distributions

PARTS = ("major", "minor", "patch")


def bump(target: Distribution, part: str) -> str:
    """Raise `part` of the version and return what to do next. A refusal changes nothing."""
    version = _raised(target.version, part)
    _check_ranges(target, version)
    edits = {
        target.pyproject: _with_version(_read(target.pyproject), version),
        target.changelog: _with_release(_read(target.changelog), version),
    }
    tags = [target.tag(version)]
    if target.name != META:
        meta = Distribution(META, target.root)
        # Its pins change, so it needs a version that was not released, raised at least as far.
        meta_version = max([meta.version, *(_raised(v, part) for v in meta.tagged_versions())])
        pinned = _with_pin(_read(meta.pyproject), target.name, version)
        edits[meta.pyproject] = _with_version(pinned, meta_version)
        edits[meta.changelog] = _with_pin_noted(meta, meta_version, f"{target.name} {version}")
        tags.append(meta.tag(meta_version))
    for path, text in edits.items():
        path.write_text(text, "utf-8", newline="\n")
    return f"{target.name} is now {version}. Commit, then tag {', and after it '.join(tags)}."


def _read(path: Path) -> str:
    return path.read_text("utf-8")


def _raised(version: Version, part: str) -> Version:
    numbers = [version.major, version.minor, version.micro]
    position = PARTS.index(part)
    numbers[position:] = [numbers[position] + 1, *[0] * (2 - position)]
    return Version(".".join(map(str, numbers)))


def _check_ranges(target: Distribution, version: Version) -> None:
    for member in distributions(target.root):
        for need in member.requirements:
            if member.name != META and need.name == target.name and version not in need.specifier:
                raise Refusal(
                    f"{member.name} requires {need}, which excludes {version}. "
                    f"Widen that range and bump {member.name} first."
                )


def _replace_once(pattern: str, replacement: str, text: str, missing: str) -> str:
    changed, count = re.subn(pattern, replacement, text, count=1, flags=re.MULTILINE)
    if not count:
        raise Refusal(missing)
    return changed


def _with_version(pyproject: str, version: Version) -> str:
    missing = 'Expected a line `version = "X.Y.Z"` in pyproject.toml.'
    return _replace_once(r'^version = ".*"$', f'version = "{version}"', pyproject, missing)


def _with_pin(pyproject: str, name: str, version: Version) -> str:
    missing = f"Expected {META} to pin {name} with `==`."
    return _replace_once(rf'("{name}(\[[^]]*\])?==)[^"]+', rf"\g<1>{version}", pyproject, missing)


def _with_release(changelog: str, version: Version) -> str:
    missing = "Say what changed under a heading `## Unreleased` in its CHANGELOG.md, then bump."
    return _replace_once(r"^## Unreleased$", f"## {version}", changelog, missing)


def _with_pin_noted(meta: Distribution, version: Version, release: str) -> str:
    changelog = _read(meta.changelog)
    if meta.version in meta.tagged_versions() and "\n## Unreleased\n" not in changelog:
        changelog = changelog.replace("\n## ", "\n## Unreleased\n\n## ", 1)
    # The first section is now the one still to be released.
    missing = f"Expected a section in {meta.changelog}."
    return _replace_once(r"^## .*\n", f"## {version}\n\n- Brings {release}.\n", changelog, missing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("part", choices=PARTS)
    arguments = parser.parse_args()
    try:
        print(bump(Distribution(arguments.name), arguments.part))
    except Refusal as refusal:
        sys.exit(str(refusal))


if __name__ == "__main__":
    main()

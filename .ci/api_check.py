"""Fail when a member's public API breaks that of its last release tag, short of a major bump."""

import io
import sys
import tempfile
import zipfile
from pathlib import Path

import griffe
from packaging.version import Version

from workspace import ROOT, Distribution, Refusal, distributions, git, merge_sources


def check_api(target: Distribution, released: list[Version]) -> str:
    """Compare the working tree with the newest of the `released` versions, and say how it went."""
    if not target.modules:
        return f"{target.name}: only re-exports the members' names."
    if not released:
        return f"{target.name}: no earlier release tag to compare with."
    tag = target.tag(max(released))
    if target.version.major > max(released).major:
        return f"{target.name}: {target.version} may break {tag}."
    if found := _breakages(target, tag):
        remedy = "Restore them, or bump the major version."
        raise Refusal("\n".join([f"{target.name} breaks the API of {tag}:", *found, remedy]))
    return f"{target.name}: keeps the API of {tag}."


def load_api(root: Path, scratch: Path) -> griffe.Object | griffe.Alias:
    """Read `rl_mind` from the repository at `root`, without importing it."""
    merge_sources(root, scratch)
    return griffe.load(
        "rl_mind",
        search_paths=[scratch],
        allow_inspection=False,
        resolve_aliases=True,
        resolve_external=False,
    )


def _breakages(target: Distribution, tag: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        archive = git("archive", "--format=zip", tag, "packages", cwd=target.root)
        zipfile.ZipFile(io.BytesIO(archive)).extractall(scratch / "tagged")
        old = load_api(scratch / "tagged", scratch / "old")
        new = load_api(target.root, scratch / "new")
        found = []
        for module in Distribution(target.name, scratch / "tagged").modules:
            if module not in target.modules:
                found.append(f"  rl_mind.{module}: Public module was removed")
                continue
            # griffe lets a name leave `__all__` as long as the module still imports it.
            dropped = set(old[module].exports or []) - set(new[module].exports or [])
            found += [f"  rl_mind.{module}.{name}: Left `__all__`" for name in dropped]
            found += [
                f"  {breakage.obj.path}: {breakage.kind.value}"
                for breakage in griffe.find_breaking_changes(old[module], new[module])
                # How `__init__` computes an attribute is not part of the promise.
                if breakage.kind is not griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE
            ]
        return found


def main(root: Path = ROOT) -> int:
    status = 0
    for target in distributions(root):
        released = [version for version in target.tagged_versions() if version <= target.version]
        try:
            print(check_api(target, released))
        except Refusal as refusal:
            print(refusal, file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())

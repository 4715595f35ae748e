"""Fail when a member's public API breaks that of its last release, short of a major bump."""

import io
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import griffe
from packaging.version import Version

from workspace import ROOT, Distribution, Refusal, distributions, git, merge_sources

# The commit that users had as 1.0.0. It stands in for a member's tag until that has one.
UNTAGGED_RELEASE = "8b248b4"
# griffe reports this even for a private base, or for one that has moved to another file. The
# methods that a class loses with a base are still reported.
IGNORED = griffe.BreakageKind.CLASS_REMOVED_BASE
# That commit had a decorator of its own for some properties, which griffe would take for methods.
griffe.stdlib_decorators["rl_mind.env._replaceable.Replaceable"] = {"property"}


def check_api(target: Distribution, released: list[Version], untagged: str | None = None) -> str:
    """Compare the working tree with the newest of the `released` versions, and say how it went.

    With no such version, compare with the commit `untagged`.
    """
    if not target.modules:
        return f"{target.name}: only re-exports the members' names."
    revision = target.tag(max(released)) if released else untagged
    if revision is None:
        return f"{target.name}: no earlier release to compare with."
    if target.version.major > max(released, default=Version("1")).major:
        return f"{target.name}: {target.version} may break {revision}."
    if found := _breakages(target, revision):
        remedy = "Restore them, or bump the major version."
        raise Refusal("\n".join([f"{target.name} breaks the API of {revision}:", *found, remedy]))
    return f"{target.name}: keeps the API of {revision}."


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


def _breakages(target: Distribution, revision: str) -> list[str]:
    try:
        archive = git("archive", "--format=zip", revision, "packages", cwd=target.root)
    except subprocess.CalledProcessError:
        raise Refusal(f"This clone lacks {revision}. Run: git fetch --unshallow --tags") from None
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        zipfile.ZipFile(io.BytesIO(archive)).extractall(scratch / "tagged")
        old = load_api(scratch / "tagged", scratch / "old")
        new = load_api(target.root, scratch / "new")
        public = Distribution(target.name, scratch / "tagged").modules
    # Members are released separately, so what one shares with the others must hold too.
    shared = target.name.replace("rl-mind-", "_shared_")
    for name, module in old.modules.items():
        module.public = name in (*public, shared)
    found = griffe.find_breaking_changes(old, new)
    return [f"  {x.obj.path}: {x.kind.value}" for x in found if x.kind is not IGNORED]


def main(root: Path = ROOT) -> int:
    status = 0
    for target in distributions(root):
        released = [version for version in target.tagged_versions() if version <= target.version]
        try:
            print(check_api(target, released, UNTAGGED_RELEASE))
        except Refusal as refusal:
            print(refusal, file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())

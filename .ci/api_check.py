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

Api = griffe.Object | griffe.Alias

# The commit that users had as 1.0.0. It stands in for a member's tag until that has one.
UNTAGGED_RELEASE = "8b248b4"
IGNORED = {
    # How `__init__` computes an attribute is not part of the promise.
    griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE,
    # griffe also reports a private base, or one that moved to another file. See `_lost_bases`.
    griffe.BreakageKind.CLASS_REMOVED_BASE,
}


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


def load_api(root: Path, scratch: Path) -> Api:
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
                if breakage.kind not in IGNORED
            ]
            found += _lost_bases(old, new, module)
        return found


def _lost_bases(old: Api, new: Api, module: str) -> list[str]:
    """The ancestors that the module's classes no longer have, of those that users could name."""
    public = {name for x in old.modules.values() for name in x.exports or []}
    return [
        f"  rl_mind.{module}.{name}: No longer derives from {base}"
        for name, before in old[module].classes.items()
        if name in (old[module].exports or []) and (after := new[module].classes.get(name))
        for base, path in _ancestors(before).items()
        if (base in public or not path.startswith("rl_mind.")) and base not in _ancestors(after)
    ]


def _ancestors(cls: griffe.Class) -> dict[str, str]:
    """Their paths by name, with those from other libraries, which `mro` leaves out."""
    bases = [base for x in (cls, *cls.mro()) for base in x.bases]
    paths = [base if isinstance(base, str) else base.canonical_path for base in bases]
    return {path.rpartition(".")[2]: path for path in paths}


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

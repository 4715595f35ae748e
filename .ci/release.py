"""Check, build and test the distribution that a tag such as rl-mind-envs-v1.1.0 names.

The files are left in dist/TAG for the workflow to upload. This script uploads nothing: with
--index it publishes into a local folder, as a rehearsal.
"""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

from api_check import check_api
from clean_env import CleanEnv, run
from package_index import FolderIndex, PyPI
from workspace import META, NAMES, ROOT, Distribution, Refusal


def check(tag: str, index: FolderIndex | PyPI, root: Path = ROOT) -> Distribution:
    """Return the distribution that `tag` names, if it may be released on `index`."""
    name, _, version = tag.rpartition("-v")
    if name not in NAMES:
        raise Refusal(f"Expected a tag NAME-vX.Y.Z with NAME among {', '.join(NAMES)}; got {tag}.")
    target = Distribution(name, root)
    if version != str(target.version):
        raise Refusal(
            f"The tag says {version}, but {name} is at {target.version}. "
            f"Tag {target.tag(target.version)}, or bump it first."
        )
    if not re.search(rf"^## {re.escape(version)}$", target.changelog.read_text("utf-8"), re.M):
        raise Refusal(f"{target.changelog} has no section `## {version}`. Add one.")
    if target.version in index.versions(name):
        raise Refusal(f"{name} {version} is already on {index}. Bump it: a release is final.")
    for need in target.requirements:
        if need.name in NAMES and need.marker is None:
            _check_member(target, need, index)
    print(check_api(target, [v for v in target.tagged_versions() if v < target.version]))
    return target


def _check_member(target: Distribution, need: Requirement, index: FolderIndex | PyPI) -> None:
    member = Distribution(need.name, target.root)
    if target.name == META and str(need.specifier) != f"=={member.version}":
        raise Refusal(f"{META} requires {need}; expected the pin {need.name}=={member.version}.")
    if not any(version in need.specifier for version in index.versions(need.name)):
        raise Refusal(
            f"{target.name} requires {need}, which is not on {index}. "
            f"Release {member.tag(member.version)} first."
        )


def build(target: Distribution, out: Path, *, offline: bool = False) -> Path:
    """Build the sdist, and from it the wheel, into a fresh `out`; return the wheel."""
    shutil.rmtree(out, ignore_errors=True)
    isolation = ["--no-isolation"] if offline else []
    run(sys.executable, "-m", "build", *isolation, "--outdir", out, target.folder)
    (wheel,) = out.glob("*.whl")
    return wheel


def try_wheel(name: str, wheel: Path, env: CleanEnv, index: FolderIndex | PyPI) -> str:
    """Install `wheel` in `env`, with the other members as `index` has them, and put it to work."""
    env.install(*index.pip_options, wheel)
    return env.python(Path(__file__).with_name("smoke.py"), name).strip()


def release(tag: str, index: FolderIndex | PyPI, root: Path = ROOT) -> None:
    target = check(tag, index, root)
    out = root / "dist" / tag
    wheel = build(target, out, offline=isinstance(index, FolderIndex))
    with tempfile.TemporaryDirectory() as folder:
        env = CleanEnv(Path(folder))
        if isinstance(index, FolderIndex):
            env.borrow([Requirement(target.name)])
        print(try_wheel(target.name, wheel, env, index))
    if isinstance(index, FolderIndex):
        index.publish(out)
        print(f"Published {tag} to {index}.")
    else:
        print(f"Ready to upload: {out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tag")
    parser.add_argument(
        "--index",
        type=Path,
        metavar="FOLDER",
        help="rehearse offline: publish here, with this environment's third-party packages",
    )
    arguments = parser.parse_args()
    try:
        release(
            arguments.tag, FolderIndex(arguments.index.resolve()) if arguments.index else PyPI()
        )
    except Refusal as refusal:
        sys.exit(str(refusal))


if __name__ == "__main__":
    main()

"""Scratch copies of the repository, and a look inside scratch environments."""

import shutil
from importlib import metadata

from workspace import ROOT, git


def copy_repository(target):
    """Make `target` a git repository that holds the working tree's packages and settings."""
    shutil.copytree(
        ROOT / "packages", target / "packages", ignore=shutil.ignore_patterns("__pycache__", ".*")
    )
    for name in ("pyproject.toml", "hatch.toml", ".gitignore"):
        shutil.copy(ROOT / name, target)
    git("init", "--quiet", cwd=target)
    commit(target)
    return target


def commit(repository, *tags):
    """Commit everything and tag it, whatever the user's git settings."""
    settings = ["user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    options = [word for setting in settings for word in ("-c", setting)]
    git("add", "--all", cwd=repository)
    git(*options, "commit", "--quiet", "--allow-empty", "--message=Test", cwd=repository)
    for tag in tags:
        git("tag", "--no-sign", tag, cwd=repository)


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


def installed(env):
    """Name to version, of all that is in a `CleanEnv`."""
    found = metadata.distributions(path=[str(env.site_packages)])
    return {each.name: each.version for each in found}

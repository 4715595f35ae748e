"""Whole releases, into a local folder that stands in for the package index."""

import pytest
from packaging.requirements import Requirement

from clean_env import CleanEnv
from package_index import FolderIndex
from release import build, check, release
from tests.packaging.scratch import commit, installed
from tests.release.steps import change_and_bump
from workspace import META, NAMES, Distribution, Refusal, distributions


def stamps(*folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    assert files
    return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in files}


def release_untried(member, index):
    """`release` less the trial of the wheel, which the packaging tests make for all five."""
    tag = member.tag(member.version)
    wheel = build(check(tag, index, member.root), member.root / "dist" / tag, offline=True)
    index.publish(wheel.parent)


def test_publish_all_five_then_release_envs_alone(repository, tmp_path):
    index = FolderIndex(tmp_path / "index")
    for member in distributions(repository):
        commit(repository, member.tag(member.version))
        release_untried(member, index)
    user = CleanEnv(tmp_path / "user")
    user.borrow([Requirement(META)])
    user.install(*index.pip_options, META)
    first = installed(user)
    assert first.keys() >= set(NAMES)
    others = [user.site_packages / "rl_mind" / name for name in ("core", "env", "evaluation")]
    published, untouched = stamps(index.folder), stamps(*others)

    envs, meta = Distribution("rl-mind-envs", repository), Distribution(META, repository)
    with (envs.folder / "src/rl_mind/batched/__init__.py").open("a") as file:
        file.write("NEWS = 'released'\n")
    change_and_bump(repository, envs.name, "minor")
    commit(repository, envs.tag(envs.version), meta.tag(meta.version))
    with pytest.raises(Refusal, match=f"Release {envs.tag(envs.version)} first"):
        release(meta.tag(meta.version), index, repository)
    release(envs.tag(envs.version), index, repository)

    now = stamps(index.folder)
    assert published.items() <= now.items()
    stem = f"rl_mind_envs-{envs.version}"
    added = {file.name for file in now.keys() - published.keys()}
    assert added == {f"{stem}.tar.gz", f"{stem}-py3-none-any.whl"}

    release_untried(meta, index)
    user.install("--upgrade", *index.pip_options, META)
    changed = dict(installed(user).items() - first.items())
    assert changed == {envs.name: str(envs.version), META: str(meta.version)}
    assert stamps(*others) == untouched
    assert user.python("-c", "import rl_mind; print(rl_mind.batched.NEWS)") == "released\n"


def test_a_wheel_with_an_undeclared_need_is_not_published(repository, tmp_path):
    index, envs = FolderIndex(tmp_path / "index"), Distribution("rl-mind-envs", repository)
    with (envs.folder / "src/rl_mind/batched/__init__.py").open("a") as file:
        file.write("import torch\n")
    with pytest.raises(Refusal, match="No module named 'torch'"):
        release(envs.tag(envs.version), index, repository)
    assert not index.folder.exists()

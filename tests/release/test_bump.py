import re

import pytest

from bump import bump
from tests.release.steps import change_and_bump, tag_all
from workspace import META, Distribution, Refusal, distributions, git


@pytest.fixture
def released(repository):
    """The repository as if all five had been released as 1.2.3."""
    for member in distributions(repository):
        text = member.pyproject.read_text("utf-8")
        text = re.sub(r'(\nversion = "|"rl-mind-\S+==)[\d.]+', r"\g<1>1.2.3", text)
        member.pyproject.write_text(re.sub(r'("rl-mind-\w+)>=[^"]+', r"\1>=1.0,<2", text), "utf-8")
        member.changelog.write_text("# Changelog\n\n## 1.2.3\n\n- Old news.\n")
    tag_all(repository)
    return repository


def changed_files(repository):
    return git("diff", "--name-only", "--relative=packages", cwd=repository).decode().split()


@pytest.mark.parametrize(
    ("part", "version"), [("patch", "1.2.4"), ("minor", "1.3.0"), ("major", "2.0.0")]
)
def test_a_member_is_bumped_with_the_pin(released, part, version):
    advice = change_and_bump(released, "rl-mind-envs", part)
    envs, meta = Distribution("rl-mind-envs", released), Distribution(META, released)
    assert str(envs.version) == str(meta.version) == version
    pins = {need.name: str(need.specifier) for need in meta.requirements if need.marker is None}
    assert (pins["rl-mind-envs"], pins["rl-mind-eval"]) == (f"=={version}", "==1.2.3")
    old = "\n\n## 1.2.3\n\n- Old news.\n"
    assert envs.changelog.read_text() == f"# Changelog\n\n## {version}\n\n- A change.{old}"
    assert meta.changelog.read_text().endswith(
        f"{version}\n\n- Brings rl-mind-envs {version}.{old}"
    )
    assert {file.split("/")[0] for file in changed_files(released)} == {envs.name, META}
    assert f"tag rl-mind-envs-v{version}, and after it rl-mind-v{version}" in advice


def test_several_bumps_share_one_release_of_the_meta_package(released):
    meta = Distribution(META, released)
    for name, part, version in [
        ("rl-mind-envs", "patch", "1.2.4"),
        ("rl-mind-core", "minor", "1.3.0"),
        ("rl-mind-eval", "patch", "1.3.0"),
    ]:
        change_and_bump(released, name, part)
        assert str(meta.version) == version
    changelog = meta.changelog.read_text()
    assert re.findall("^## (.*)", changelog, re.M) == ["1.3.0", "1.2.3"]
    assert changelog.count("- Brings") == 3


def test_the_meta_package_is_bumped_alone(released):
    change_and_bump(released, META, "patch")
    assert str(Distribution(META, released).version) == "1.2.4"
    assert changed_files(released) == ["rl-mind/CHANGELOG.md", "rl-mind/pyproject.toml"]


@pytest.mark.parametrize(
    ("part", "message"),
    [("minor", "## Unreleased"), ("major", r"rl-mind-collect requires .* excludes 2\.0\.0")],
)
def test_a_refused_bump_changes_nothing(released, part, message):
    with pytest.raises(Refusal, match=message):
        bump(Distribution("rl-mind-core", released), part)
    assert changed_files(released) == []

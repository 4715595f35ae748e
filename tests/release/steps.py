"""What a maintainer does by hand around the release scripts."""

from bump import bump
from tests.packaging.scratch import commit, edit
from workspace import Distribution, distributions


def tag_all(repository):
    commit(repository, *(member.tag(member.version) for member in distributions(repository)))


def change_and_bump(repository, name, part):
    target = Distribution(name, repository)
    edit(target.changelog, "\n## ", "\n## Unreleased\n\n- A change.\n\n## ")
    return bump(target, part)


def pretend_published(index, *members):
    index.folder.mkdir(exist_ok=True)
    for member in members:
        name = f"{member.name.replace('-', '_')}-{member.version}-py3-none-any.whl"
        (index.folder / name).touch()

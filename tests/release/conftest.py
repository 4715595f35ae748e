import pytest

from tests.packaging.scratch import copy_repository


@pytest.fixture
def repository(tmp_path):
    """A scratch copy of the working tree, without tags."""
    return copy_repository(tmp_path / "repository")

import pytest
from hatchling.builders.wheel import WheelBuilder

from package_index import FolderIndex
from workspace import distributions


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """An index that holds the five wheels, built from the working tree."""
    folder = tmp_path_factory.mktemp("wheels")
    for member in distributions():
        list(WheelBuilder(str(member.folder)).build(directory=str(folder), versions=["standard"]))
    return FolderIndex(folder)

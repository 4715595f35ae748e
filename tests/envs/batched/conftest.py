import pytest

from rl_mind.batched._physics import Physics


def _all_physics(base=Physics):
    for cls in base.__subclasses__():
        yield cls
        yield from _all_physics(cls)


@pytest.fixture(params=["floats", "arrays"])
def both_paths(request, monkeypatch):
    """Runs a test on the loop over floats and on arrays, however few the copies."""
    if request.param == "arrays":
        for cls in _all_physics():
            monkeypatch.setattr(cls, "arrays_from", 1, raising=False)

import pytest

from rl_mind._common.code._importing import fresh_modules
from tests.faults.conftest import in_a_folder, write  # noqa: F401


@pytest.fixture(autouse=True)
def quickly(request, monkeypatch):
    """Figures are laid out and drawn only where a test looks at them, since that is slow."""
    if "draws" not in request.fixturenames:
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    with fresh_modules({"mine", "other", "sac", "broken"}):
        yield


@pytest.fixture
def draws():
    pass

import gc
import sys
from contextlib import nullcontext

import pytest

from rl_mind._common import require


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("source", ["", "raise KeyError"])
def test_the_garbage_collector_is_left_as_it_was(tmp_path, monkeypatch, enabled, source):
    (tmp_path / "some_library.py").write_text(f"import gc\nassert not gc.isenabled()\n{source}")
    monkeypatch.syspath_prepend(tmp_path)
    if not enabled:
        gc.disable()
    try:
        with pytest.raises(KeyError) if source else nullcontext():
            require("some_library", "This test")
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
        sys.modules.pop("some_library", None)

import os
import re
import signal
import tempfile
import traceback
from importlib.metadata import version

import pytest
from hypothesis import HealthCheck, settings

from dependencies import NEED_NUMPY_2, development

# Set before torch and pygame load: test workers share few cores and have no screen.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.setdefault("MPLBACKEND", "Agg")
# What runs remember about code goes here, and not among the developer's own data.
DATA = tempfile.TemporaryDirectory()
os.environ["XDG_DATA_HOME"] = os.environ["WIN_PD_OVERRIDE_LOCAL_APPDATA"] = DATA.name
# A shell starts its background jobs with Ctrl-C ignored, and many tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

NO_WHEEL = [need.name for need in development() if need.marker and not need.marker.evaluate()]
NUMPY_1 = version("numpy").startswith("1.")
NO_WHEEL += NEED_NUMPY_2 if NUMPY_1 else ()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test that fails for want of a package that has no wheel on this platform.

    Where there is a wheel, a missing package is still a failure.
    """
    try:
        return (yield)
    except (Exception, SystemExit) as error:
        # The text, because a worker's or a script's error arrives inside another one.
        text = "".join(traceback.format_exception_only(error)) + str(error.__cause__)
        if NUMPY_1 and "is not a known BitGenerator module" in text:
            pytest.skip("NumPy 1 cannot read the generators that NumPy 2 pickled")
        for name in NO_WHEEL:
            module = name.replace("-", "_")
            missing = rf"\b{name}(, which)? is not installed|No module named '{module}'"
            if re.search(missing, text, re.IGNORECASE):
                pytest.skip(f"{name} has no wheel for this Python, NumPy and processor")
        raise


pytest_runtest_setup = pytest_runtest_call

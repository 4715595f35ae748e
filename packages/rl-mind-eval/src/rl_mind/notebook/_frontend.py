"""TensorBoard and videos, in whatever is in front of this process: a terminal, Jupyter or Colab."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Literal

from rl_mind._common import require
from rl_mind.notebook._folders import outputs_directory


def frontend() -> Literal["script", "jupyter", "colab"]:
    """Where output goes. IPython in a terminal counts as a script: it shows no pictures."""
    # A kernel has imported IPython already, and a script should not pay for importing it.
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if type(shell).__module__.startswith("google.colab"):
        return "colab"
    return "script" if getattr(shell, "kernel", None) is None else "jupyter"


def is_notebook() -> bool:
    """Whether the code runs in a Jupyter or Colab notebook."""
    return frontend() != "script"


def silence_known_warnings() -> None:
    """Hide the `pkg_resources` deprecation that pygame and TensorBoard trigger, and no other."""
    # Its category depends on the version of setuptools.
    for category in (UserWarning, DeprecationWarning):
        warnings.filterwarnings("ignore", "pkg_resources is deprecated", category)


def video_display(path: str | os.PathLike[str] | None, *, width: str | None = None) -> None:
    """Embed a video in the notebook, or print its path in a script.

    Args:
        path: An mp4 file. `None` stands for a video that was not recorded.
        width: A CSS width such as `"400px"`; by default the video's own.
    """
    if path is None:
        print("No video was recorded")
    elif not Path(path).is_file():
        raise FileNotFoundError(f"path must be a video file, but there is none at {str(path)!r}")
    elif is_notebook():
        ipython = require("IPython.display", "Showing a video")
        style = "max-width: 100%" + (f"; width: {width}" if width else "")
        # Embedded, so that it plays on Colab and from outside the server's folder.
        video = ipython.Video(
            filename=str(path), embed=True, html_attributes=f'controls style="{style}"'
        )
        ipython.display(video)
    else:
        print(f"Video saved in {path}")


def setup_tensorboard() -> None:
    """Give access to TensorBoard on `outputs_directory()`.

    A script prints the command to run. Jupyter prints it too, with a button that opens the
    dashboard inline. Colab, which has no terminal, shows the dashboard at once.
    """
    logs = outputs_directory().resolve()
    where = frontend()
    if where == "colab":
        _show_dashboard(logs)
        return
    print(f"Launch TensorBoard from a terminal:\n{_command(logs)}")
    if where == "jupyter" and importlib.util.find_spec("ipywidgets"):
        _offer_dashboard(logs)


def _command(logs: Path) -> str:
    # The terminal may not have this environment on its PATH.
    program = shutil.which("tensorboard", path=Path(sys.executable).parent) or "tensorboard"
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([program, "--logdir", str(logs)])


def _show_dashboard(logs: Path) -> None:
    manager = require("tensorboard.manager", "The dashboard")
    # TensorBoard starts itself by name, and a kernel's PATH often lacks its own environment.
    scripts = str(Path(sys.executable).parent)
    if not shutil.which("tensorboard"):
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), scripts])
    logs.mkdir(parents=True, exist_ok=True)
    # `tensorboard.notebook.start` reports by updating a display, which never shows under a button.
    launch = manager.start(["--logdir", str(logs)])
    if not hasattr(launch, "info"):
        raise RuntimeError(f"TensorBoard did not start: {launch}. Try by hand: {_command(logs)}")
    require("tensorboard.notebook", "The dashboard").display(launch.info.port)


def _offer_dashboard(logs: Path) -> None:
    widgets = require("ipywidgets", "The TensorBoard button")
    button = widgets.Button(description="Show TensorBoard here", layout={"width": "max-content"})
    output = widgets.Output()

    def show(_button: object) -> None:
        with output:
            output.clear_output()
            print("Starting TensorBoard...")
            output.clear_output(wait=True)
            _show_dashboard(logs)

    button.on_click(show)
    require("IPython.display", "The TensorBoard button").display(widgets.VBox([button, output]))

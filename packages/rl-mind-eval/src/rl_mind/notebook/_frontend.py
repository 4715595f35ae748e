"""What is in front of this process: a terminal, Jupyter or Colab."""

import sys
import warnings
from typing import Literal

Frontend = Literal["script", "jupyter", "colab"]


def frontend() -> Frontend:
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

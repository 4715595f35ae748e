"""Running a script or a notebook as the main program, as often as a check needs."""

import ast
import contextlib
import linecache
import os
import re
import sys
import traceback
from types import ModuleType
from typing import Any
from unittest import mock

import gymnasium as gym
import torch
from torch.overrides import TorchFunctionMode

from rl_mind._common import UsageError

from .._contract import Task
from .._imports import files_of, is_notebook
from . import _environments, _old_gym, _stand_ins
from ._notebook import cells
from ._workplace import Workplace

_PARSERS = ("argparse", "tyro", "click", "optparse")


class Script:
    """Raises `SyntaxError` if the file is not Python.

    Attributes:
        trees: Of the file, or of each cell, under the name that a traceback gives it.
    """

    CELL = ", cell "

    def __init__(self, place: Workplace, args: list[str]) -> None:
        self._place, self._args = place, args
        self._needs_gpu = False
        self.trees: dict[str, ast.Module] = {}
        file = place.file
        if not is_notebook(file):
            self.trees[str(file)] = ast.parse(file.read_bytes(), file)
            return
        for number, text in cells(file).items():
            name = f"{file}{self.CELL}{number}"
            linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
            self.trees[name] = ast.parse(text, name)

    def prepare(self) -> None:
        """Change this process for good, so that the script runs quickly and on a task."""
        _stand_ins.install()
        _environments.install()
        _old_gym.install(files_of(self._place.file))
        # They may be called only once in a process.
        mock.patch("torch.set_num_interop_threads").start()
        for module in ("multiprocessing", "torch.multiprocessing"):
            mock.patch(f"{module}.set_start_method").start()

    def run(self, task: Task) -> None:
        """The task is in the script's environments, so it is not needed here."""
        self._place.renew()
        main = sys.modules["__main__"] = ModuleType("__main__")
        main.__file__ = str(self._place.file)
        sys.argv = [main.__file__, *self._args]
        try:
            with _OnCpu() if self._needs_gpu else contextlib.nullcontext():
                for name, tree in self.trees.items():
                    exec(compile(tree, name, "exec", dont_inherit=True), vars(main))
        except SystemExit as end:
            modules = [
                x.f_globals.get("__name__", "") for x, _ in traceback.walk_tb(end.__traceback__)
            ]
            if end.code and modules[-1].startswith(_PARSERS):
                raise UsageError(
                    "It refuses its arguments. Give those that it needs after `--`, as in "
                    "`rl-mind check train.py -- --env CartPole-v1`."
                ) from None
            if end.code:
                raise
        except (
            ModuleNotFoundError,
            gym.error.DependencyNotInstalled,
            gym.error.NamespaceNotFound,
        ) as error:
            raise UsageError(f"{type(error).__name__}: {error}. Install what it needs.") from None
        except FileNotFoundError as error:
            if not (error.filename and self._place.goes_up_for(os.fsdecode(error.filename))):
                raise
            self.run(task)
        except (AssertionError, RuntimeError) as error:
            if self._needs_gpu or not re.search(r"CUDA|NVIDIA|\bmps\b|MPS", str(error)):
                raise
            self._needs_gpu = True
            self.run(task)


class _OnCpu(TorchFunctionMode):
    """Keeps every tensor on the CPU. It slows each call, so only scripts that need it get it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name in ("cuda", "pin_memory"):
            return args[0]
        if "device" in kwargs:
            kwargs["device"] = "cpu"
        if name == "to":
            args = ["cpu" if isinstance(x, str | torch.device) else x for x in args]
        return func(*args, **kwargs)

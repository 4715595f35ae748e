"""Logging, plotting, video and waiting that do nothing, with or without their libraries."""

import builtins
import dis
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from operator import length_hint
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn, Self

import gymnasium.wrappers.vector
import numpy as np

from rl_mind._common import UsageError

_LIBRARIES = (
    *("wandb", "torch.utils.tensorboard", "tensorboardX", "tqdm.notebook", "tqdm._tqdm_notebook"),
    *("matplotlib", "mpl_toolkits", "matplotlib_inline", "seaborn", "pandas.plotting._matplotlib"),
    *("pylab", "imageio", "moviepy", "IPython", "pyvirtualdisplay", "google.colab"),
)
_PLOTTING = (
    "figure subplot subplots plot scatter bar hist imshow fill_between title xlabel ylabel xlim "
    "ylim legend grid show savefig pause clf close ion ioff rcParams"
)


class Nothing:
    """Takes any use, and answers with itself."""

    def __init__(self, *args: object, **kwargs: object) -> None: ...

    def __call__(self, *args: object, **kwargs: object) -> Self:
        return self

    __getitem__ = __setitem__ = __enter__ = __or__ = __ror__ = __neg__ = __call__
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __call__

    def __getattr__(self, name: str) -> "Nothing":
        if name.startswith("_"):  # `inspect`, `copy` and NumPy ask what an object supports
            raise AttributeError(name)
        return Nothing()

    def __iter__(self) -> Iterator[Self]:
        # As many items as the caller is unpacking, and none for a loop.
        frame = sys._getframe(1)
        operation, count = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
        return iter([self] * (count if dis.opname[operation].startswith("UNPACK_") else 0))

    def __len__(self) -> int:
        return 0

    def __bool__(self) -> bool:
        return True

    def __exit__(self, *error: object) -> None: ...

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (Nothing,)

    def __instancecheck__(self, instance: object) -> bool:
        return False

    def __format__(self, spec: str = "") -> str:
        return "."  # printed, or used as a folder to save in

    __str__ = __fspath__ = __format__


def _made_in_the_copy(folder: str) -> bool:
    if is_inside := Path(folder).resolve().is_relative_to(Path.cwd().resolve()):
        Path(folder).mkdir(parents=True, exist_ok=True)
    return is_inside


class _NoInput(str):
    """It serves for "press Enter", but not for a setting."""

    def __int__(self) -> NoReturn:
        raise UsageError("It asks for a number at the keyboard. Write that into the program.")

    __float__ = __int__


class _Writer(Nothing):
    def __init__(self, log_dir: str | None = None, *args: object, **kwargs: Any) -> None:
        self.log_dir = self.logdir = str(log_dir or kwargs.get("logdir") or "runs")
        _made_in_the_copy(self.log_dir)  # Programs save their models there.

    # Named, because a subclass's `super().add_scalar` does not ask `__getattr__`.
    add_scalar = add_scalars = add_histogram = add_text = add_hparams = Nothing.__call__
    add_image = add_figure = add_video = add_graph = flush = close = Nothing.__call__


class _Bar(Nothing):
    def __init__(self, iterable: Iterable[Any] | None = None, *args: object, **kwargs: Any) -> None:
        self.iterable, self.n, self.total = iterable, kwargs.get("initial", 0), kwargs.get("total")

    def __iter__(self) -> Iterator[Any]:
        for item in () if self.iterable is None else self.iterable:
            yield item
            self.update()

    def __len__(self) -> int:
        return length_hint(self.iterable, int(self.total or 0))

    def update(self, n: float = 1) -> None:
        self.n += n

    write = Nothing()


class _Config(dict[str, Any]):
    """wandb's settings, from which a program may read its hyperparameters back."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value

    def update(self, values: Any = (), /, *args: object, **kwargs: object) -> None:
        plain = isinstance(values, dict | tuple)
        super().update(values if plain else getattr(values, "__dict__", {}))

    def as_dict(self) -> dict[str, Any]:
        return dict(self)


def _start_run(*args: object, config: object = (), **kwargs: object) -> Nothing:
    run, settings = Nothing(), _Config()
    settings.update(config)
    vars(run).update(config=settings, name="run", id="run", dir=".", resumed=False, step=0)
    vars(sys.modules["wandb"]).update(run=run, config=settings)
    return run


def _range_bar(*args: int, **kwargs: object) -> _Bar:
    return _Bar(range(*args), **kwargs)


class _Finder:
    def __init__(self, libraries: Iterable[str]) -> None:
        self.prefixes = tuple(f"{name}." for name in libraries)

    def find_spec(self, name: str, *args: object, **kwargs: object) -> ModuleSpec | None:
        loader: Any = self
        ours = f"{name}.".startswith(self.prefixes)
        return ModuleSpec(name, loader, is_package=True) if ours else None

    def create_module(self, spec: ModuleSpec) -> None: ...

    def exec_module(self, module: ModuleType) -> None:
        names = vars(module)
        names.update(__getattr__=Nothing().__getattr__, __version__="99.0.0", SummaryWriter=_Writer)
        if module.__name__ == "wandb":
            names.update(init=_start_run, config=_Config(), run=None)
        elif module.__name__ == "matplotlib.pyplot":
            names.update(__all__=_PLOTTING.split())
        elif module.__name__ == "pylab":
            arrays = {x: getattr(np, x) for x in np.__all__ if not hasattr(builtins, x)}
            names.update(arrays, __all__=[*arrays, *_PLOTTING.split()])
        elif module.__name__ == "IPython.display":
            names.update(__all__=["display", "clear_output", "HTML", "Image", "Video"])
        elif module.__name__.startswith("tqdm"):
            names.update(tqdm=_Bar, tqdm_notebook=_Bar, trange=_range_bar, tnrange=_range_bar)


def _unfilmed(base: Any) -> type:
    def init(self: object, env: object, video_folder: str = "", *_: object, **__: object) -> None:
        base.__init__(self, env)
        if video_folder and _made_in_the_copy(video_folder):  # Notebooks go on to show the video.
            Path(video_folder, "rl-video-episode-0.mp4").touch()

    methods = {"__init__": init, "start_recording": Nothing(), "stop_recording": Nothing()}
    return type("Unfilmed", (base,), methods)


def install() -> None:
    """Put the stand-ins in place, for the rest of the process."""
    finder = _Finder(_LIBRARIES if find_spec("tqdm") else (*_LIBRARIES, "tqdm"))
    for name in list(filter(finder.find_spec, sys.modules)):
        del sys.modules[name]
    sys.meta_path.insert(0, finder)
    if not find_spec("google"):  # an empty parent, so that only `google.colab` is found
        sys.modules["google"] = module_from_spec(ModuleSpec("google", None, is_package=True))

    single, vector = _unfilmed(gymnasium.Wrapper), _unfilmed(gymnasium.vector.VectorWrapper)
    for package, wrapper in (gymnasium.wrappers, single), (gymnasium.wrappers.vector, vector):
        for module in package, package.rendering:
            vars(module).update(RecordVideo=wrapper, HumanRendering=wrapper)

    def sleep(seconds: float, real: Any = time.sleep) -> None:
        # A background thread that polls would otherwise spin, and starve the training.
        if threading.current_thread() is not threading.main_thread():
            real(seconds)

    vars(time).update(sleep=sleep)
    vars(builtins).update(
        input=lambda prompt="": _NoInput(), display=Nothing(), get_ipython=Nothing()
    )

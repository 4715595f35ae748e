"""Following a call of a function, to learn which names its Python uses."""

import contextlib
import dis
import functools
import inspect
import itertools
import re
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

# What these do depends only on their arguments, so they are not followed.
_TRUSTED = (
    *("torch.nn.", "torch.optim.", "torch.autograd.", "torch.distributions.", "torch.amp."),
    *("torch._tensor.", "torch.functional.", "torch._functorch.", "torch.utils._contextlib."),
    *("rl_mind.core.", "rl_mind.stacking.", "abc.", "contextlib.", "dataclasses.", "enum."),
    "functools.",
)
# Nor are these, while they work for trusted code.
_HELPERS = ("torch.", "_collections_abc.", "collections.", "copy.", "logging.", "weakref.")
_PLUMBING = ("rl_mind.capturing.", "torch.overrides.", "torch._compile.", "torch._ops.", "typing.")
_ANY_NAME = {"getattr", "hasattr", "setattr", "delattr", "vars", "dir", "__dict__", "asdict"}
_ANY_NAME |= {"astuple", "attrgetter", "methodcaller", "__getattribute__", "__setattr__"}
_ANY_NAME |= {"format", "format_map"}
MISSING: Any = object()

MOVE = "Move that out of the function"
READS_VALUE = "reads a tensor's value in Python. Return the tensor, and read it outside"
SHAPED_BY_VALUES = "makes a tensor whose shape depends on values. Multiply by a mask instead"
PRODUCT = "takes a product, whose gradient depends on where the zeros are. Sum logarithms instead"
CATCHES = f"might catch an error of a tensor operation. {MOVE}"
# These read memory or move a generator, and no operation shows it.
_HIDING = torch.Tensor, torch.Generator, np.ndarray
_UNSEEN = dict.fromkeys(("tolist", "numpy", "_tensor_str", "apply_", "map_", "tofile"), READS_VALUE)
_UNSEEN |= dict.fromkeys(("data_ptr", "untyped_storage", "storage_offset"), READS_VALUE)
_UNSEEN |= dict.fromkeys(("_pack_padded_sequence", "tensor_split", "ctc_loss"), SHAPED_BY_VALUES)
_UNSEEN |= dict.fromkeys(
    ("manual_seed", "initial_seed", "get_state", "set_state", "clone_state"),
    f"seeds or saves a generator. {MOVE}",
)


class Line(NamedTuple):
    file: str
    number: int


class UnfitError(Exception):
    """Why a call cannot be replayed, in words that can follow "it"."""

    def __init__(self, reason: str, line: Line | None = None) -> None:
        super().__init__(reason)
        self.line = line


def is_trusted(module: object) -> bool:
    return f"{module}.".startswith(_TRUSTED)


class Reads:
    """The names that the followed calls have read or assigned.

    Attributes:
        names: For each attribute, where it was used, by its owner: a module, the class of an
            instance, `callable` for any object whose method it is, or `None` for any object.
        variables: Where each variable was used.
        globals: The namespace and the name of each global variable.
        codes: The code that ran, and whether it was followed.
        trusted_names: All the names and strings in the code that was not.
        any_name: Whether names were computed, as for `getattr`.
        line: The user's line that is running.
        catching: How many of the running functions might catch an error.
        is_paused: While true, nothing is noted.
    """

    def __init__(self) -> None:
        self.names: dict[str, dict[object, Line | None]] = {}
        self.variables: dict[str, Line | None] = {}
        self.globals: dict[tuple[int, str], dict[str, Any]] = {}
        self.codes: dict[CodeType, bool] = {}
        self.trusted_names: set[object] = set()
        self.any_name = self.is_paused = False
        self.catching = 0
        self.line: Line | None = None
        self.unfit: UnfitError | None = None

    def __len__(self) -> int:
        others = len(self.variables) + len(self.globals) + len(self.codes) + self.any_name
        return others + sum(map(len, self.names.values()))

    def refuse(self, reason: str) -> None:
        """Note the first reason against a replay. The call itself must go on."""
        self.unfit = self.unfit or UnfitError(reason, self.line)

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        before, trace = sys.gettrace(), self._on_call
        sys._getframe().f_trace_opcodes = True  # Or Python 3.12 reports no instructions.
        sys.settrace(trace)
        try:
            yield
        finally:
            if sys.gettrace() is trace:
                sys.settrace(before)
            else:
                self.refuse("starts a debugger")

    def _on_call(self, frame: FrameType, *_: object) -> Any:
        code, module = frame.f_code, f"{frame.f_globals.get('__name__')}."
        if self.is_paused or self.unfit or module.startswith(_PLUMBING):
            return None
        if code is contextlib.suppress.__exit__.__code__:
            self.refuse(CATCHES)
        is_asked = getattr(frame.f_back, "f_trace", None)  # By code that is followed.
        if module.startswith(_TRUSTED) and (is_asked or module.startswith(("torch.", "rl_mind."))):
            if code not in self.codes:
                self.codes[code] = False
                self.trusted_names.update(code.co_names, code.co_consts)
                for name in _UNSEEN.keys() & set(code.co_names):
                    self.refuse(_UNSEEN[name])
            return None
        if module.startswith(_HELPERS + _TRUSTED) and not is_asked:
            return None
        self.codes[code], instructions, top = True, _instructions(code), MISSING
        is_library = module.partition(".")[0] in {"rl_mind", *sys.stdlib_module_names}
        is_library |= "-packages" in code.co_filename or code.co_filename == "<string>"
        is_own = not is_library or self.line is None or self.line.file == code.co_filename
        outer, catches = self.line, _may_catch(code)
        self.catching += catches
        if _may_swallow(code):
            self.refuse(CATCHES)

        def on_event(frame: FrameType, event: str, _: object) -> Any:
            nonlocal top  # The value that the last instruction loaded.
            if event == "opcode" and not self.unfit:
                if is_own:
                    self.line = Line(code.co_filename, frame.f_lineno or code.co_firstlineno)
                top = self._note(instructions[frame.f_lasti], frame, top)
            elif event == "return":
                self.line, self.catching = outer or self.line, self.catching - catches
            return on_event

        frame.f_trace, frame.f_trace_opcodes = on_event, True
        return on_event

    def _note(self, instruction: dis.Instruction, frame: FrameType, top: object) -> object:
        """Note the name that an instruction uses. Return what it loads, if that is known."""
        kind, name, loaded = instruction.opname, instruction.argval, MISSING
        owner: object = None
        if kind == "IMPORT_NAME":
            self.refuse(f"imports {name}, or calls code that does. {MOVE}")
        if kind in ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_DEREF"):
            loaded = frame.f_locals.get(name, MISSING)
        if kind.endswith(("_GLOBAL", "_NAME")):
            self.globals[id(frame.f_globals), name] = frame.f_globals
            loaded = frame.f_globals.get(name, MISSING) if kind == "LOAD_GLOBAL" else MISSING
        if kind.endswith(("_GLOBAL", "_NAME", "_DEREF")):
            self.variables[name] = self.line
            if loaded is torch.prod or loaded is torch.cumprod:
                self.refuse(PRODUCT)
        elif instruction.opcode in dis.hasname:
            if type(top) is ModuleType:
                owner, loaded = top, vars(top).get(name, MISSING) if "LOAD" in kind else MISSING
            elif not (top is MISSING or "SUPER" in kind or issubclass(type(top), type | super)):
                owner = type(top)
            elif kind == "LOAD_METHOD" or "NULL|self" in instruction.argrepr:
                owner = callable
            self.names.setdefault(name, {})[owner] = self.line
            may_be_torch = not isinstance(owner, type) or issubclass(owner, _HIDING)
            may_be_torch &= type(owner) is not ModuleType or owner.__name__.startswith("torch")
            if may_be_torch and name in _UNSEEN:
                self.refuse(_UNSEEN[name])
            elif name in ("item", "prod", "cumprod") and may_be_torch:
                self.refuse(READS_VALUE if name == "item" else PRODUCT)
            elif may_be_torch and (kind, name) == ("STORE_ATTR", "data"):
                self.refuse("assigns to .data. Use .data.copy_()")
        else:
            is_compared = kind == "COMPARE_OP" and type(top) is SimpleNamespace
            self.any_name |= is_compared or kind == "MATCH_CLASS"
            return loaded
        if name in _ANY_NAME and not frame.f_code.co_qualname.startswith("__create_fn__"):
            if written := _written_name(frame, instruction):
                self.names.setdefault(written, {})[None] = self.line
            else:
                self.any_name = True
        return loaded


@functools.lru_cache(256)
def _instructions(code: CodeType) -> dict[int, dis.Instruction]:
    """By offset. One with a long argument may be reported at the offset of its prefix."""
    found: dict[int, dis.Instruction] = {}
    for instruction in reversed(list(dis.get_instructions(code))):
        is_prefix = instruction.opname == "EXTENDED_ARG"
        found[instruction.offset] = found[instruction.offset + 2] if is_prefix else instruction
    return found


def _written_name(frame: FrameType, first: dis.Instruction) -> str | None:
    """The name in a call such as `hasattr(x.y, name)`, of which `first` loads the function."""
    rest = [x for x in dis.get_instructions(frame.f_code) if x.offset > first.offset][:12]
    text = "".join(f"{x.opname} {x.argval!r}\n" for x in rest)
    text = re.sub(r"LOAD_FAST\w+ \(('\w+'), ('\w+')\)", r"LOAD_FAST \1\nLOAD_FAST \2", text)  # 3.13
    owner = r"LOAD_(?:FAST|DEREF|GLOBAL).*\n(?:LOAD_ATTR.*\n)*"
    end = r"(?:(?:PRE)?CALL 2|LOAD_[CS].*\n(?:PRE)?CALL 3)\n"
    found = re.match(rf"{owner}LOAD_(CONST|FAST)\w* '(\w+)'\n{end}", text)
    if not found or first.argval not in ("getattr", "hasattr"):
        return None
    name = found[2] if found[1] == "CONST" else frame.f_locals.get(found[2])
    return name if type(name) is str and name not in _UNSEEN else None


@functools.lru_cache(256)
def _may_catch(code: CodeType) -> bool:
    """Whether `code` might catch an error, which a replay could not do."""
    kinds = [instruction.opname for instruction in _instructions(code).values()]
    has_try = kinds.count("PUSH_EXC_INFO") > kinds.count("WITH_EXCEPT_START")
    return has_try or "suppress" in code.co_names


@functools.lru_cache(256)
def _may_swallow(code: CodeType) -> bool:
    """Whether `code` is of a context manager that might catch an error of its block."""
    pairs = list(itertools.pairwise(dis.get_instructions(code)))
    if code.co_flags & inspect.CO_GENERATOR:  # With `except Error`, or a bare `except`.
        kinds = {(a.opname, b.opname) for a, b in pairs}
        return ("PUSH_EXC_INFO", "POP_TOP") in kinds or any("CHECK_EXC_MATCH" in x for x in kinds)
    given = (b if b.opname == "RETURN_CONST" else a for a, b in pairs if "RETURN" in b.opname)
    return code.co_name == "__exit__" and any("CONST" not in x.opname or x.argval for x in given)

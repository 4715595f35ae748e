"""Following a call of a function, to learn which names its Python uses."""

import contextlib
import dis
import functools
import re
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

# What these do depends only on their arguments, so they are not followed.
_TRUSTED = (
    *("torch.nn.", "torch.optim.", "torch.autograd.", "torch.distributions.", "torch.amp."),
    *("torch._tensor.", "torch.functional.", "torch._functorch.", "torch.utils._contextlib."),
    *("rl_mind.core.", "rl_mind.stacking.", "abc.", "contextlib.", "dataclasses.", "enum."),
    "functools.",
)
_PLUMBING = ("rl_mind.capturing.", "torch.overrides.", "torch._compile.", "typing.")
# Nor are these, while they work for trusted code.
_HELPERS = ("torch.", "_collections_abc.", "collections.", "copy.", "logging.", "weakref.")
_ANY_NAME = {"getattr", "hasattr", "setattr", "delattr", "vars", "dir", "__dict__", "asdict"}
_ANY_NAME |= {"astuple", "attrgetter", "methodcaller", "__getattribute__", "__setattr__"}
MISSING: Any = object()

READS_VALUE = "reads a tensor's value in Python. Return the tensor, and read it outside"
SHAPED_BY_VALUES = "makes a tensor whose shape depends on values. Multiply by a mask instead"
# These read memory or move a generator, and no operation shows it.
_UNSEEN = dict.fromkeys(("tolist", "numpy", "_tensor_str", "apply_", "map_"), READS_VALUE)
_UNSEEN |= dict.fromkeys(("data_ptr", "untyped_storage", "storage_offset", "_version"), READS_VALUE)
_UNSEEN |= dict.fromkeys(("_pack_padded_sequence", "tensor_split", "ctc_loss"), SHAPED_BY_VALUES)
_UNSEEN |= dict.fromkeys(
    ("manual_seed", "initial_seed", "get_state", "set_state", "clone_state"),
    "seeds or saves a generator. Move that out of the function",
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
            instance, or `None` for any object.
        variables: Where each variable was used.
        globals: The namespace and the name of each global variable.
        codes: The code that ran, and whether it was followed.
        trusted_names: All the names and strings in the code that was not.
        any_name: Whether names were computed, as for `getattr`.
        line: The user's line that is running.
        is_paused: While true, nothing is noted.
    """

    def __init__(self) -> None:
        self.names: dict[str, dict[object, Line | None]] = {}
        self.variables: dict[str, Line | None] = {}
        self.globals: dict[tuple[int, str], dict[str, Any]] = {}
        self.codes: dict[CodeType, bool] = {}
        self.trusted_names: set[object] = set()
        self.any_name = self.is_paused = False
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
        outer = self.line

        def on_event(frame: FrameType, event: str, _: object) -> Any:
            nonlocal top  # The value that the last instruction loaded.
            if event == "opcode" and not self.unfit:
                if is_own:
                    self.line = Line(code.co_filename, frame.f_lineno or code.co_firstlineno)
                top = self._note(instructions[frame.f_lasti], frame, top)
            elif event == "return":
                self.line = outer or self.line
            return on_event

        frame.f_trace, frame.f_trace_opcodes = on_event, True
        return on_event

    def _note(self, instruction: dis.Instruction, frame: FrameType, top: object) -> object:
        """Note the name that an instruction uses. Return what it loads, if that is known."""
        kind, name, loaded = instruction.opname, instruction.argval, MISSING
        owner: object = None
        if kind == "IMPORT_NAME":
            self.refuse(f"imports {name}. Import it at the top of the file")
        if kind in ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_DEREF"):
            loaded = frame.f_locals.get(name, MISSING)
        if kind.endswith(("_GLOBAL", "_NAME")):
            self.globals[id(frame.f_globals), name] = frame.f_globals
            loaded = frame.f_globals.get(name, MISSING) if kind == "LOAD_GLOBAL" else MISSING
        if kind.endswith(("_GLOBAL", "_NAME", "_DEREF")):
            self.variables[name] = self.line
        elif instruction.opcode in dis.hasname:
            if type(top) is ModuleType:
                owner, loaded = top, vars(top).get(name, MISSING) if "LOAD" in kind else MISSING
            elif not (top is MISSING or "SUPER" in kind or issubclass(type(top), type | super)):
                owner = type(top)
            self.names.setdefault(name, {})[owner] = self.line
            if name in _UNSEEN:
                self.refuse(_UNSEEN[name])
        else:
            self.any_name |= kind == "MATCH_CLASS"
            return loaded
        if name in _ANY_NAME and not frame.f_code.co_qualname.startswith("__create_fn__"):
            if written := _written_name(frame.f_code, instruction):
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


def _written_name(code: CodeType, first: dis.Instruction) -> str | None:
    """The name in a call such as `hasattr(x.y, "name")`, of which `first` loads the function."""
    rest = [x for x in dis.get_instructions(code) if x.offset > first.offset]
    text = "".join(f"{x.opname} {x.argval!r}\n" for x in rest[:12])
    owner, default = r"LOAD_(?:FAST|DEREF|GLOBAL).*\n(?:LOAD_ATTR.*\n)*", r"LOAD_[CS].*\n"
    found = re.match(rf"{owner}LOAD_CONST '(\w+)'\n(?:(PRE)?CALL 2|{default}(PRE)?CALL 3)\n", text)
    return found[1] if found and first.argval in ("getattr", "hasattr") else None


def may_catch(code: CodeType) -> bool:
    """Whether `code` might catch an error, which a replay could not do."""
    kinds = [instruction.opname for instruction in _instructions(code).values()]
    has_try = kinds.count("PUSH_EXC_INFO") > kinds.count("WITH_EXCEPT_START")
    return has_try or code.co_name == "__exit__" or "suppress" in code.co_names

"""The text of a replay: a straight line of Python, and the names of the tensors in it."""

import re
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rl_mind.capturing._arguments import assembled
from rl_mind.capturing._guards import fault_of, is_plain_tensor
from rl_mind.capturing._reads import MISSING, Line, UnfitError
from rl_mind.capturing._undo import Undo

RETREAT = "undo.restore(); return MISSING"


class _Root(NamedTuple):
    """The variable that holds some memory. Other tensors there are views of it."""

    name: str
    layout: tuple[Any, ...]


class Program:
    """In the text, `a0` is an argument, `g0` a gradient, `v0` a result and `c0` a constant.

    Tensors are told apart by their memory, since autograd and `.data` make aliases unseen.
    """

    def __init__(self, state: list[Tensor], inputs: list[Tensor], weights: list[Tensor]) -> None:
        self._lines: list[tuple[str, Line | None]] = []
        self._constants: dict[str, Any] = {"weights": weights, "state": set(map(id, state))}
        self._roots: dict[tuple[object, torch.dtype], _Root | None] = {}
        self._inputs = "".join(f"a{index}, " for index in range(len(inputs)))
        self._conditions = {
            f"not state.isdisjoint(map(id, ({self._inputs})))": None,
            f"[x is None for x in g] != {[weight.grad is None for weight in weights]}": None,
        }
        for letter, tensors in (("c", state), ("a", inputs), ("g", [x.grad for x in weights])):
            for index, tensor in enumerate(tensors):
                if tensor is not None:
                    self._add_root(tensor, f"{letter}{index}")

    def __len__(self) -> int:
        return len(self._lines)

    def add(self, text: str, line: Line | None) -> None:
        self._lines.append((text, line))

    def constant(self, value: object) -> str:
        self._constants[name := f"c{len(self._constants)}"] = value
        return name

    def name(self, result: object) -> str:
        """A variable for a result in new memory. Any other is called `_`."""
        if not isinstance(result, Tensor) or (not fault_of(result) and _key(result) in self._roots):
            return "_"
        self._add_root(result, name := f"v{len(self._roots)}")
        return name

    def root(self, tensor: Tensor) -> _Root:
        if not is_plain_tensor(tensor) or fault_of(tensor) or _key(tensor) not in self._roots:
            raise UnfitError("uses a tensor that cannot be watched")
        if (root := self._roots[_key(tensor)]) is None:
            raise UnfitError("has an argument or a gradient that shares memory with other tensors")
        if (name := root.name).startswith("g"):
            is_other = f"({name} := g[{name[1:]}]).requires_grad or {name}.is_sparse"
            self._conditions[f"{is_other} or {name}.stride() != {root.layout[1]}"] = None
        return root

    def is_retyped(self, tensor: Tensor) -> bool:
        """Whether its memory is also used with another dtype."""
        memory, dtype = _key(tensor)
        return any(x is memory and other != dtype for x, other in self._roots)

    def operand(self, value: object) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.operand, value))}]"
        if not isinstance(value, Tensor):
            return self.constant(value)
        (name, layout), (shape, stride, offset) = self.root(value), _layout(value)
        if name.startswith("c"):
            return self.constant(value.data)
        if (shape, stride, offset) == layout:
            return name
        start = "" if offset == layout[2] else f", {name}.storage_offset() + {offset - layout[2]}"
        return f"{name}.as_strided({shape}, {stride}{start})"

    def compiled(self, result: str) -> Callable[..., Any]:
        """A function of the inputs, which gives `MISSING` where eager torch would do otherwise."""
        # What comes after the last check is never taken back.
        last = max((i + 1 for i, (text, _) in enumerate(self._lines) if RETREAT in text), default=0)
        lines = self._lines[:last] + [x for x in self._lines[last:] if not x[0].startswith("undo.")]
        body, live = [f"return {result}"], set(re.findall(r"\bv\d+\b", result))
        for text, _ in reversed(lines):  # Memory is freed after its last use, to be used again.
            spent = set(re.findall(r"\bv\d+\b", text)) - live
            live |= spent
            body.append(f"{text}; del {', '.join(spent)}" if spent else text)
        head = [
            f"def replay({self._inputs}):",
            "g = [weight.grad for weight in weights]",
            f"if {' or '.join(self._conditions)}: return MISSING",
            "undo = Undo(weights); del g" if last else "del g",
        ]
        names = {"torch": torch, "Undo": Undo, "MISSING": MISSING, "assembled": assembled}
        names |= {**self._constants, "LINES": dict(enumerate((x for _, x in lines), len(head) + 1))}
        exec(compile("\n    ".join([*head, *reversed(body)]), "<replay>", "exec"), names)
        replay: Callable[..., Any] = names.pop("replay")
        return replay

    def _add_root(self, tensor: Tensor, name: str) -> None:
        if fault := fault_of(tensor):
            raise UnfitError(f"uses a tensor that {fault}")
        first = self._roots.setdefault(_key(tensor), _Root(name, _layout(tensor)))
        if first and first.name != name and not (first.name[0] == name[0] != "g"):
            self._roots[_key(tensor)] = None  # In the next call, the two may be apart.


def _key(tensor: Tensor) -> tuple[object, torch.dtype]:
    return weakref.ref(tensor.untyped_storage()), tensor.dtype


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset()

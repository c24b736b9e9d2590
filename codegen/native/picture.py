"""What stays the same in a tree of structs, so that code can be compiled for that tree alone."""

import bisect
import typing
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from codegen.native import memory
from codegen.native.memory import Field, Pointers, Struct
from codegen.native.routine import General

LARGEST_TABLE = 4096  # Bytes.
LARGEST_BUFFER = 64  # Rows. Longer ones are indexed in loops, and gain nothing from the stack.
MOST_ON_STACK = 128 * 1024  # Bytes.

IsFixed: TypeAlias = Callable[[type, str], bool]


class Fact(NamedTuple):
    """About one field. It holds nothing that differs between processes."""

    number: int | None = None  # The value of an integer, or a length.
    table: bytes | None = None  # The contents of an array.
    inner: int | None = None  # The place of a struct, a routine or a buffer in the picture's list.
    offset: int = 0  # Of rows in their buffer, in bytes.
    is_unset: bool = False


def fields_of(struct: Struct) -> dict[str, Field]:
    return typing.cast(dict[str, Field], vars(struct)["_fields"])


def _members(struct: Struct, *kinds: str) -> Iterator[tuple[str, Any]]:
    own = vars(struct)
    return ((n, own[n]) for n, field in fields_of(struct).items() if field.kind in kinds and n in own)


def _reachable(roots: list[Struct], *kinds: str) -> list[Struct]:
    found, waiting = {}, roots[::-1]
    while waiting:
        if isinstance(struct := waiting.pop(), Struct) and id(struct) not in found:
            found[id(struct)] = struct
            for _, member in _members(struct, *kinds):
                waiting += member if isinstance(member, Pointers) else [member]
    return list(found.values())


def _extent(held: Any) -> tuple[int, int]:
    array = getattr(held, "values", held)
    return array.ctypes.data, array.ctypes.data + array.nbytes


class Picture:
    """Of a struct, the structs that it leads to, and the routines that they point to.

    A struct is pictured only if it is the one of its class, so that a field's name says which
    value is meant. `is_fixed` says of integers and arrays that compiled code never changes them.
    """

    def __init__(self, root: Struct, routine: Any, is_fixed: IsFixed) -> None:
        self.width: int = vars(root)["_width"]
        near, everything = _reachable([root], "struct"), _reachable([root], "struct", "pointers")
        kinds = [type(struct) for struct in everything]
        listed = [each for struct in near for _, own in _members(struct, "pointers") for each in own]
        repeated = [struct for struct in near if kinds.count(type(struct)) > 1]
        others = _reachable(listed + repeated, "struct", "pointers")
        self.structs = [struct for struct in near if struct not in others]
        self.routines, self._held = [routine], []
        self.buffers = self._own_buffers(others)
        self.facts = [
            {name: self._fact(struct, name, is_fixed) for name in fields_of(struct)}
            for struct in self.structs
        ]
        self._watched = [
            (vars(struct)["_floats"].view(np.int64), np.array(list(self._words(struct, facts)), int))
            for struct, facts in zip(self.structs, self.facts, strict=True)
        ]
        self._values = self._present_values()

    def holds(self) -> bool:
        """Whether the structs are still as pictured."""
        return self._present_values() == self._values

    def description(self) -> str:
        classes = [f"{type(each).__module__}.{type(each).__name__}" for each in self.structs]
        names = [f"{routine.__module__}.{routine.__name__}" for routine in self.routines]
        return repr((classes, names, self.facts, [end - start for start, end in self.buffers]))

    def _present_values(self) -> list[bytes]:
        return [words.take(places).tobytes() for words, places in self._watched]

    def _words(self, struct: Struct, facts: dict[str, Fact]) -> Iterator[int]:
        for name, (kind, _, word) in fields_of(struct).items():
            if facts[name] != Fact():
                yield from range(word, word + 1 + (kind in ("rows", "array", "pointers")))
                # As long as it lives, nothing else can have its address.
                self._held.append(vars(struct).get(name))

    def _own_buffers(self, others: list[Struct]) -> list[tuple[int, int]]:
        """The stretches of memory that only the pictured rows lead to, smallest first."""
        extents = [(*_extent(r), True) for each in self.structs for _, r in _members(each, "rows")]
        shared = [array for each in self.structs for _, array in _members(each, "array")]
        shared += [held for each in others for _, held in _members(each, "rows", "array")]
        extents += [(*_extent(held), False) for held in shared]
        merged: list[Any] = []
        for start, end, is_own in sorted(each for each in extents if each[1] > each[0]):
            if merged and start < merged[-1][1]:
                merged[-1][1:] = max(end, merged[-1][1]), is_own and merged[-1][2]
            else:
                merged.append([start, end, is_own])
        own = [(start, end) for start, end, is_own in merged if is_own]
        # In the order of the fields, since that of the addresses differs between processes.
        places = (bisect.bisect(own, (start, np.inf)) - 1 for start, _, is_own in extents if is_own)
        starts = (start for start, _, is_own in extents if is_own)
        found = (own[k] for k, start in zip(places, starts, strict=True) if k >= 0 and start < own[k][1])
        buffers = sorted(dict.fromkeys(found), key=lambda extent: extent[1] - extent[0])
        sizes = np.array([end - start for start, end in buffers], int)
        fitting = (sizes <= 8 * self.width * LARGEST_BUFFER) & (sizes.cumsum() <= MOST_ON_STACK)
        return buffers[: fitting.sum()]

    def _fact(self, struct: Struct, name: str, is_fixed: IsFixed) -> Fact:
        kind, held = fields_of(struct)[name].kind, vars(struct).get(name)
        match kind:
            case "int" if is_fixed(type(struct), name):
                return Fact(number=getattr(struct, name))
            case "function" if held is None:
                return Fact(is_unset=True)
            case "function" if self._can_link(routine := getattr(held, "routine", None)):
                self.routines.append(routine)
                return Fact(inner=len(self.routines) - 1)
            case "struct" if held in self.structs:
                return Fact(inner=self.structs.index(held))
            case "rows" if held is not None and len(held):
                start = _extent(held)[0]
                for number, (first, end) in enumerate(self.buffers):
                    if first <= start < end:
                        return Fact(number=len(held), inner=number, offset=start - first)
                return Fact(number=len(held))
            case "rows":
                return Fact(number=0)
            case "array" | "pointers" if is_fixed(type(struct), name):
                is_small = kind == "array" and held is not None and 0 < held.nbytes <= LARGEST_TABLE
                return Fact(0 if held is None else len(held), held.tobytes() if is_small else None)
        return Fact()

    def _can_link(self, routine: Any) -> bool:
        if routine is None or isinstance(routine, General):
            return False
        first, *_ = typing.get_type_hints(routine.function, include_extras=True).values()
        return memory.classify(first).detail in map(type, self.structs)

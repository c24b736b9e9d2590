"""Records as dictionaries of their fields, and numbers as the names of what they stand for."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from symsim.codes import NOBODY
from symsim.documents import as_array, numbers, require


def fields(record: Any, names: str) -> dict[str, Any]:
    return {name: numbers(getattr(record, name)) for name in names.split()}


def set_fields(record: Any, names: str, saved: Mapping[str, Any]) -> None:
    for name in names.split():
        setattr(
            record, name, as_array(saved[name], np.asarray(getattr(record, name)).dtype, ())[()]
        )


class Names(list[str]):
    """A name that occurs again gets a number. None stands for NOBODY."""

    def __init__(self, names: Iterable[str]) -> None:
        counts: collections.Counter[str] = collections.Counter()
        for name in names:
            counts[name] += 1
            self.append(name if counts[name] == 1 else f"{name}[#{counts[name]}]")
        self._numbers = {name: number for number, name in enumerate(self)}

    def of(self, number: int) -> str | None:
        return None if number == NOBODY else self[number]

    def number(self, name: str | None) -> int:
        require(name is None or name in self._numbers, f"the model has no {name!r}")
        return NOBODY if name is None else self._numbers[name]

    def each(self, names: Sequence[str]) -> list[int]:
        require(None not in names and len(set(names)) == len(names), "a list repeats a name")
        return [self.number(name) for name in names]

    def entries(self, saved: Mapping[str, Any]) -> list[Any]:
        require(
            len(saved) == len(self),
            f"it has {min(saved.keys() ^ set(self), default='')!r}, or lacks it",
        )
        return [saved[name] for name in self]


def chain(records: Any, first: int, link: str) -> list[int]:
    found = []
    while first != NOBODY:
        found.append(int(first))
        first = getattr(records[first], link)
    return found


def link_up(records: Any, indices: Sequence[int], link: str) -> tuple[int, int]:
    """Gives the first and the last."""
    for index, following in zip(indices, [*indices[1:], NOBODY], strict=False):
        setattr(records[index], link, following)
    return (indices[0], indices[-1]) if indices else (NOBODY, NOBODY)


def heap_up(
    records: Any, indices: Iterable[int], order: str, heap: np.ndarray, start: int = 0
) -> int:
    """A sorted list is a heap. Gives its length."""
    ordered = sorted(indices, key=lambda i: [getattr(records[i], name) for name in order.split()])
    for position, index in enumerate(ordered):
        heap[start + position], records[index].position = index, position
    return len(ordered)

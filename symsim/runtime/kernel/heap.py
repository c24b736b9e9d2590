"""Binary heaps of indices into records, which hold their own order and position."""

from typing import Any

from codegen.native.memory import Ints
from codegen.native.routine import compiled
from symsim.codes import NOBODY


@compiled
def task_precedes(a: Any, b: Any) -> bool:
    if a.rank != b.rank:
        return bool(a.rank < b.rank)
    return bool(a.key < b.key if a.key != b.key else a.tie < b.tie)


@compiled
def timer_precedes(a: Any, b: Any) -> bool:
    if a.key != b.key:
        return bool(a.key < b.key)
    return bool(a.rank < b.rank if a.rank != b.rank else a.tie < b.tie)


@compiled
def place(items: Any, precedes: Any, heap: Ints, start: int, size: int, item: int, at: int) -> None:
    """Put `item` into the hole at `at`, and move it to where it belongs."""
    moving, hole = items[item], at
    while at > 0:
        parent = heap[start + ((at - 1) >> 1)]
        if not precedes(moving, items[parent]):
            break
        heap[start + at], items[parent].position = parent, at
        at = (at - 1) >> 1
    while at >= hole and 2 * at + 1 < size:
        below = 2 * at + 1
        child = heap[start + below]
        if below + 1 < size and precedes(items[heap[start + below + 1]], items[child]):
            below += 1
            child = heap[start + below]
        if not precedes(items[child], moving):
            break
        heap[start + at], items[child].position = child, at
        at = below
    heap[start + at], moving.position = item, at


@compiled
def remove(items: Any, precedes: Any, heap: Ints, start: int, new_size: int, item: int) -> None:
    at, items[item].position = items[item].position, NOBODY
    if at < new_size:
        place(items, precedes, heap, start, new_size, heap[start + new_size], at)

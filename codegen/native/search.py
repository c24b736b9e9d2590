"""Binary search in a table, in all lanes at once."""

from codegen.native.lanes import Lanes, spread, where
from codegen.native.memory import Floats, gather
from codegen.native.routine import compiled


@compiled
def search(table: Floats, start: int, count: int, x: Lanes) -> Lanes:
    """The last of `count` rising entries from `start` that is at most `x`, or else the first."""
    index = spread(0.0, x)
    while count > 1:
        half = count // 2
        index = where(gather(table, index + (start + half)) <= x, index + half, index)
        count -= half
    return index

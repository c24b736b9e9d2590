"""Printed expressions as runs of pieces, and where to break them into lines."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias


class Piece(NamedTuple):
    code: str
    width: float  # In letters for text, and in ems for LaTeX.
    cost: float | None = None  # Of a break before it, if there may be one.
    nesting: int = 0  # 1 for an opening bracket and -1 for a closing one.
    height: int = 0  # 1 for a fraction, and 2 for what has rows.


Run: TypeAlias = list[Piece]


def gap(cost: float) -> Piece:
    return Piece("", 0, cost)


def width_of(run: Run) -> float:
    return sum(piece.width for piece in run)


def height_of(run: Run) -> int:
    return max((piece.height for piece in run), default=0)


def code_of(run: Run) -> str:
    return "".join(piece.code for piece in run)


def joined(runs: Iterable[Run], between: Run) -> Run:
    whole: Run = []
    for run in runs:
        whole += between + run if whole else run
    return whole


def wrapped(run: Run, room: float, indent: float) -> list[Run]:
    """Lines break outside brackets where they can. All but the first have `indent` less room."""
    lines: list[Run] = []
    breaks: list[tuple[int, float, float]] = []  # The place, its cost, and the width before it.
    start, before, used, depth = 0, 0.0, 0.0, 0
    for place, piece in enumerate(run):
        if piece.cost is not None and used > before:
            breaks.append((place, depth + piece.cost, used))
        depth += piece.nesting
        used += piece.width
        while breaks and used - before > room - indent * bool(lines):
            end, _, width = min(breaks, key=lambda b: b[1] - 3 * (b[2] - before) / room)
            lines.append(run[start:end])
            start, before = end, width
            breaks = [each for each in breaks if each[2] > width]
    return [*lines, run[start:]]

"""Machine code for a straight routine: it is run once, on vectors that append instructions.

That takes a small part of the time that numba's type inference would. The code works through the
lanes a part at a time, so that more of its many values stay in registers.
"""

import types
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core import types as numba_types

from codegen.native import target
from codegen.native.backend.operations import Match
from codegen.native.backend.vector import DOUBLE, WORD, Vector, vector_type
from codegen.native.routine import Straight

PARTS = 4  # The lanes of a sweep fill as many registers.


class _Rows:
    """Some neighbouring lanes of each row."""

    def __init__(self, builder: Any, span: ir.Value, width: int, part: int, first: Any) -> None:
        start = builder.bitcast(builder.extract_value(span, 0), DOUBLE.as_pointer())
        self._builder, self._start = builder, builder.gep(start, [first], inbounds=True)
        self._width, self._kind = width, vector_type(DOUBLE, part)
        self.rows_used = 0

    def _address(self, row: int) -> ir.Value:
        self.rows_used = max(self.rows_used, row + 1)
        pointer = self._builder.gep(self._start, [WORD(row * self._width)], inbounds=True)
        return self._builder.bitcast(pointer, self._kind.as_pointer())

    def __getitem__(self, row: int) -> Vector:
        return Vector(self._builder, self._builder.load(self._address(row), align=8))

    def __setitem__(self, row: int, value: Vector | float) -> None:
        lifted = Vector(self._builder, self._kind(None)).lift(value)
        self._builder.store(lifted.value, self._address(row), align=8)


def _operations(like: Vector) -> dict[str, Callable[..., Vector]]:
    def dot(first: tuple[Any, Any], *pairs: tuple[Any, Any]) -> Vector:
        total: Vector = like.lift(first[0]) * first[1]
        for a, b in pairs:
            total = like.lift(a).multiply_add(b, total)
        return total

    def maximum(a: Any, b: Any) -> Vector:
        return like.lift(a).maximum(b)

    return {"dot": dot, "maximum": maximum, "where": Vector.select}


def match(routine: Straight, *args: Any) -> Match:
    width = args[0].width
    part = max(width // PARTS, 1)

    def emit(context: Any, builder: Any, *spans: ir.Value) -> Any:
        like = Vector(builder, vector_type(DOUBLE, part)(None))
        function = types.FunctionType(routine.function.__code__, _operations(like))
        with cgutils.for_range_slice(builder, WORD(0), WORD(width), WORD(part)) as (first, _):
            rows = [_Rows(builder, span, width, part, first) for span in spans]
            function(*rows)
        for span, own in zip(spans, rows, strict=True) if target.checks_bounds() else ():
            length = builder.extract_value(span, 1)
            with cgutils.if_unlikely(
                builder, builder.icmp_signed("<", length, WORD(own.rows_used))
            ):
                context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return numba_types.none(*args), emit

"""Cells as numbers and as lengths of time, with either decimal mark."""

import contextlib
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from symsim.errors import fault, mistake
from symsim.files.table import Column, Table
from symsim.files.units import seconds_in

_GAPS = {"", "-", "–", "—", "nan", "na", "n/a", "#n/a", "null", "none"}
_WORDS = {"true": "1", "false": "0"}
_WITH_UNIT = re.compile(r"(.*?[\d.,]) ?([^\W\d_]+\.?)")


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}'’ ]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_gap(cell: str) -> bool:
    return cell.casefold() in _GAPS


def is_number(cell: str) -> bool:
    digits = _bare(cell)
    return cell.casefold() in _WORDS or any(p.fullmatch(digits) for p in _PATTERNS.values())


def _bare(cell: str) -> str:
    match = _WITH_UNIT.fullmatch(cell)
    return (match[1] if match else cell).replace("−", "-").lstrip("'")


def settle_decimal(table: Table, columns: Iterable[Column], given: Any) -> None:
    """Find the decimal mark from the first cell that leaves no doubt."""
    if given not in (None, ".", ","):
        raise mistake(f"decimal= is {given!r:.60}", "Give '.' or ','.")
    table.decimal, doubtful = given, None
    for column in [] if given else [each for each in columns if each.is_text]:
        for row, cell in enumerate(column.cells):
            if "." in cell or "," in cell:
                marks = [mark for mark, p in _PATTERNS.items() if p.fullmatch(_bare(cell))]
                if len(marks) == 1:
                    table.decimal = marks[0]
                    return
                # Only files with semicolons put a point between thousands.
                if marks and ("," in cell or table.separator == ";"):
                    doubtful = doubtful or (row, column)
    if doubtful:
        what = ", and no cell shows whether that mark is for decimals or thousands"
        raise table.refusal(*doubtful, what, "Give decimal='.' or decimal=','.")
    table.decimal = table.decimal or "."


def _digits(table: Table, column: Column, row: int, cell: str) -> str:
    """A number in Python's spelling."""
    mark, cell = table.decimal or ".", cell.replace("−", "-").lstrip("'")
    if _PATTERNS[mark].fullmatch(cell):
        return re.sub(rf"[^\d{mark}eE+-]", "", cell).replace(",", ".")
    if cell.casefold() in _WORDS:
        return _WORDS[cell.casefold()]
    if any(pattern.fullmatch(cell) for pattern in _PATTERNS.values()):
        what = f", but the table's decimal mark is {mark!r}"
        raise table.refusal(row, column, what, "Use one mark throughout.")
    raise table.refusal(row, column, ", which is not a number", "Mend or remove that row.")


def _quickly(table: Table, column: Column) -> np.ndarray | None:
    """A column that needs no more than its commas changed."""
    if not column.is_text:
        return column.cells if column.cells.dtype.kind == "f" else None
    joined = "\n".join(column.cells)
    if not re.search(rf"[^0-9eE+\n{table.decimal}-]", joined):
        with contextlib.suppress(ValueError):
            return np.array(joined.replace(",", ".").split("\n"), float).reshape(len(column.cells))
    return None


def read_numbers(table: Table, column: Column) -> np.ndarray:
    """With NaN for gaps."""
    values = _quickly(table, column)
    if values is None:
        if not column.is_text:
            raise table.refusal(0, column, ", which is not a number", "Leave that column out.")
        values = np.array(
            [
                np.nan if is_gap(cell) else float(_digits(table, column, row, cell))
                for row, cell in enumerate(column.cells)
            ]
        )
    if (infinite := np.flatnonzero(np.isinf(values))).size:
        raise table.refusal(infinite[0], column, ", which is infinite", "Mend or remove that row.")
    return values


def refuse_gaps(table: Table, column: Column, values: np.ndarray, mend: str) -> None:
    if (gaps := np.flatnonzero(np.isnan(values))).size:
        raise table.refusal(gaps[0], column, "", mend)


def unit_of(table: Table, column: Column, given: Any) -> Decimal | None:
    """The seconds in the unit that its heading names, or else in the one given."""
    name, own = column.heading
    if given is not None and not (isinstance(given, str) and seconds_in(given)):
        raise mistake(f"unit= is {given!r:.60}", "Give 's', 'ms', 'us', 'ns', 'min' or 'h'.")
    if own and not seconds_in(own) and given is None:
        what = (
            f"The column {name!r} of {table.label} has the unit {own!r}, which is not one of time"
        )
        raise fault(what, "Give unit=, such as 's' or 'ms'.")
    return seconds_in(own) or (None if given is None else seconds_in(given))


def has_own_units(column: Column) -> bool:
    if not column.is_text:
        return bool(column.cells.dtype.kind == "m")
    return any(not is_gap(cell) and _unit_in(cell) for cell in column.cells)


def _unit_in(cell: str) -> Decimal | None:
    match = _WITH_UNIT.fullmatch(cell) if not cell[-1:].isdigit() else None
    return seconds_in(match[2]) if match else None


def exact_seconds(table: Table, column: Column, unit: Decimal | None) -> list[Decimal]:
    """A cell may name its own unit, as in ``10 ms``. Gaps are NaN."""
    if not column.is_text:
        if column.cells.dtype.kind == "m":
            cells, unit = column.cells / np.timedelta64(1, "s"), Decimal(1)
        else:
            cells = read_numbers(table, column)
        return [Decimal(repr(value)) * (unit or 1) for value in cells.tolist()]
    if unit is None and not has_own_units(column):
        unit = Decimal(1)
    if unit and _quickly(table, column) is not None:
        read_numbers(table, column)
        return [Decimal(cell.replace(",", ".")) * unit for cell in column.cells]
    return [_one_time(table, column, row, unit) for row in range(len(column.cells))]


def _one_time(table: Table, column: Column, row: int, unit: Decimal | None) -> Decimal:
    cell = column.cells[row]
    if is_gap(cell):
        return Decimal("nan")
    own = _unit_in(cell)
    value = Decimal(_digits(table, column, row, _bare(cell) if own else cell))
    if value and not (own or unit):
        mend = "Write its unit, or give unit=."
        raise table.refusal(row, column, ", with no unit where other cells have one", mend)
    return value * (own or unit or 1)

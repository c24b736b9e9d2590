"""Dates and times of day, as seconds from the first of them."""

import re
import warnings
from typing import Any

import numpy as np

from symsim.files.table import Column, Table

_CLOCK = r"(\d+):(\d\d)(?::(\d\d))?(?:[.,:](\d+))?(?: ?([AaPp])\.?[Mm]\.?)?"
_DATE = re.compile(
    r"(\d{1,4})([./-]) ?(\d\d?)\2 ?(\d{1,4})\b\.?,?[ T_]*(.*)|(\d{4})-(\d\d)-(\d\d)T(.*)"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
_NAMED_MONTH = re.compile(r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9}\.? \d\d?,? \d{4}")


def is_date(cell: str) -> bool:
    is_grouped = re.fullmatch(r"\d+(\.\d{3})+(,\d*)?", cell)
    return not is_grouped and bool(_DATE.match(cell) or _NAMED_MONTH.match(cell))


def is_clock(cell: str) -> bool:
    return bool(re.fullmatch(_CLOCK, cell))


def clock_seconds(table: Table, column: Column) -> np.ndarray:
    nanoseconds = []
    for row, cell in enumerate(column.cells):
        if not (match := re.fullmatch(_CLOCK, cell)):
            raise table.refusal(row, column, ", which is not a time of day", "Mend that row.")
        first, second, third, fraction, half = match.groups()
        if not (third or fraction or half):
            mend = "Write it as hours:minutes:seconds."
            raise table.refusal(row, column, ", which may be in hours or in minutes", mend)
        parts = [first, second, third or 0] if third or half else [0, first, second]
        hours, minutes, seconds = map(int, parts)
        hours = hours % 12 + 12 * (half in "Pp") if half else hours
        whole = (hours * 60 + minutes) * 60 + seconds
        nanoseconds.append(whole * 10**9 + int((fraction or "").ljust(9, "0")[:9]))
    return np.array([(each - nanoseconds[0]) / 10**9 for each in nanoseconds])


def elapsed(moments: np.ndarray) -> np.ndarray:
    return np.asarray((moments - moments[0]) / np.timedelta64(1, "s"))


def read_dates(table: Table, column: Column, day_first: bool | None) -> np.ndarray:
    """In UTC, if they have offsets."""
    if all(_ISO.match(cell) for cell in column.cells):
        moments = _parsed(list(column.cells))
        if not np.isnat(moments).any():
            return np.asarray(moments)
    orders = [day_first] if day_first is not None else [True, False]
    match = _DATE.match(column.cells[0])
    if day_first is None and not (match and match[2] in ("/", "-") and len(match[1]) < 4):
        orders = [True]
    readings = [_parsed([_iso(cell, order) for cell in column.cells]) for order in orders]
    whole = [each for each in readings if not np.isnat(each).any()]
    if not whole:
        row = max(int(np.isnat(each).argmax()) for each in readings)
        mend = "Write it like 2024-03-31 14:05:00.25."
        raise table.refusal(row, column, ", which is not a date and time", mend)
    if (differing := np.flatnonzero(elapsed(whole[0]) != elapsed(whole[-1]))).size:
        mend = "Give day_first=True or day_first=False."
        raise table.refusal(differing[0], column, ", where day or month may come first", mend)
    return whole[0]


def _iso(cell: str, day_first: bool) -> str:
    import pandas as pd

    cell = re.sub(r"(:\d\d),(\d)", r"\1.\2", cell).removesuffix(" UTC")
    if _NAMED_MONTH.match(cell):
        with warnings.catch_warnings(action="ignore"):
            return str(pd.to_datetime(cell, errors="coerce"))
    if not (match := _DATE.fullmatch(cell)):
        return ""
    if not match[1]:
        return cell
    first, _, second, third, rest = match.groups()[:5]
    year, month, day = (
        (first, second, third)
        if len(first) == 4
        else (third, second, first)
        if day_first
        else (third, first, second)
    )
    if clock := re.match(_CLOCK, rest):
        hours, minutes, seconds, fraction, half = clock.groups()
        hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
        rest = f"{hour:02}:{minutes}:{seconds or '00'}.{fraction or 0}{rest[clock.end() :]}"
    return f"{year if len(year) > 2 else '20' + year}-{month:0>2}-{day:0>2} {rest}".strip()


def _parsed(cells: list[str]) -> Any:
    import pandas as pd

    moments = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    return moments.tz_localize(None).to_numpy()

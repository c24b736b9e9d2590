"""Measured signals from a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from symsim.errors import fault, listing
from symsim.files import dates, numbers
from symsim.files.table import Column, Heading, Table, is_value, load, plain
from symsim.files.units import is_time_unit

if TYPE_CHECKING:
    import pandas as pd

# From the surest to the least sure: T is also a temperature.
_TIME_NAMES = (
    {"time", "times", "elapsed time", "time elapsed", "relative time", "simulation time"}
    | {"zeit", "uhrzeit", "temps", "tiempo", "tempo", "tid", "tijd", "aika", "czas"},
    {"timestamp", "time stamp", "datetime", "date time", "date/time", "zeitstempel"},
    {"elapsed", "seconds", "milliseconds", "millis", "microseconds", "micros", "tout"},
    {"t"},
    {"date", "datum"},
)
CALENDAR_SECONDS = 1e9, 8e9  # Such times count from 1970, or in a spreadsheet from 1900.
SPREADSHEET_DAYS = 36_526, 73_051  # From 2000 to 2100.


def read_signals(
    source: Any,
    columns: Sequence[str] | None = None,
    *,
    time: str | int | None = None,
    unit: str | None = None,
    allow_gaps: bool = False,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
) -> "pd.DataFrame":
    """Read measurements as people save them. What is in doubt is refused, with its line.

    Parameters
    ----------
    source
        The path of a CSV file, an open file or a DataFrame.
    columns
        The signals to read, in any letter case. By default all that hold numbers.
    time
        The name or position of the column of times, if it is not called time, t or the like.
    unit
        Of times whose heading names none. By default seconds.
    allow_gaps
        Give NaN for an empty cell, in place of an error.
    decimal, day_first, encoding
        For a file that does not show them.

    Returns
    -------
    pandas.DataFrame
        A column of floats for each signal, indexed by ``t`` in seconds. Dates count from the
        first one. ``attrs["units"]`` has the signals' units, which are not converted.

    Examples
    --------
    >>> import io
    >>> data = ss.read_signals(io.StringIO("Time [ms];Speed [rpm]\\n0;0\\n500;12,5\\n"))
    >>> data["Speed"].to_dict(), data.attrs["units"]
    ({0.0: 0.0, 0.5: 12.5}, {'Speed': 'rpm'})
    """
    import pandas as pd

    def is_time(heading: Heading) -> bool:
        if isinstance(time, str):
            return heading.stem == Heading.of(time).stem
        return _rank(heading) is not None

    table = load(source, encoding, is_time)
    clock, used = _time_column(table, time)
    chosen = _signal_columns(table, columns, used)
    numbers.settle_decimal(table, [clock, *chosen.values()], decimal)
    t = _seconds(table, clock, unit, day_first)
    values = {name: numbers.read_numbers(table, column) for name, column in chosen.items()}
    for name, column in {} if allow_gaps else chosen.items():
        mend = "Fill it in, or give allow_gaps=True."
        numbers.refuse_gaps(table, column, values[name], mend)
    frame = pd.DataFrame(values, pd.Index(t, name="t"))
    frame.attrs["units"] = {name: c.heading.unit for name, c in chosen.items() if _has_unit(c)}
    return frame.iloc[::-1] if t[-1] < t[0] else frame


def _has_unit(column: Column) -> bool:
    """The d of a current i_d is no day."""
    name, unit = column.heading
    return bool(unit) and not (len(unit) == 1 and column.heading.stem != plain(name))


def _rank(heading: Heading) -> int | None:
    rank = next((k for k, names in enumerate(_TIME_NAMES) if heading.stem in names), None)
    return None if rank is None else 2 * rank + (heading.stem == "t" and heading.name[0] == "T")


def _time_column(table: Table, time: Any) -> tuple[Column, list[Column]]:
    """It, and the columns that it is made of: a date may have one of its own."""
    if time is None:
        ranks = [_rank(column.heading) for column in table.columns]
        if not (known := [rank for rank in ranks if rank is not None]):
            names = listing(c.heading.name for c in table.columns if c.heading.name) or "no header"
            mend = "Give time= the name of the column, or 0 for the first."
            raise fault(
                f"The table in {table.label} has no column called time: it has {names}", mend
            )
        found = [c for c, rank in zip(table.columns, ranks, strict=True) if rank == min(known)]
        clock = table.only(found, "of times", "Give time= the name or position of one.")
    else:
        clock = table.find(time)
    days = [c for c in table.columns if c.is_text and c.heading.stem in _TIME_NAMES[-1]]
    if days and clock.is_text and dates.is_clock(clock.cells[0]):
        cells = [f"{day} {hour}" for day, hour in zip(days[0].cells, clock.cells, strict=True)]
        return clock._replace(cells=cells), [clock, days[0]]
    return clock, [clock]


def _holds_numbers(column: Column) -> bool:
    if not column.is_text:
        return column.cells.dtype.kind == "f" and not np.isnan(column.cells).all()
    filled = [cell for cell in column.cells[:1000] if not numbers.is_gap(cell)] or [
        cell for cell in column.cells if not numbers.is_gap(cell)
    ]
    count = sum(
        numbers.is_number(cell) or (is_value(cell) and not _is_moment(cell)) for cell in filled
    )
    return count > 0 and 4 * count >= len(filled)


def _is_moment(cell: str) -> bool:
    return dates.is_date(cell) or dates.is_clock(cell)


def _signal_columns(table: Table, names: Any, used: list[Column]) -> dict[Any, Column]:
    if names is not None:
        listed = [names] if isinstance(names, str | int) else names
        return {name: table.find(name) for name in listed}
    has_header, chosen = any(column.heading.name for column in table.columns), {}
    for k, column in enumerate(table.columns):
        # An unnamed first column is the numbering of the rows, as pandas and R write it.
        is_numbering = has_header and k == 0 and column.heading.name in ("", "Unnamed: 0")
        if not is_numbering and not any(column is c for c in used) and _holds_numbers(column):
            name = column.heading.name or f"column {k}"
            if name in chosen:
                mend = "Rename one, or choose by position with columns=."
                raise fault(f"The table in {table.label} has two columns named {name!r}", mend)
            chosen[name] = column._replace(heading=column.heading._replace(name=name))
    if not chosen:
        raise fault(
            f"The table in {table.label} has no column of numbers beside its times", "Add one."
        )
    return chosen


def _seconds(table: Table, column: Column, unit: Any, day_first: bool | None) -> np.ndarray:
    first = column.cells[0]
    is_dated = _is_moment(first) if column.is_text else column.cells.dtype.kind == "M"
    if not is_dated:
        t = _counted_seconds(table, column, unit)
    elif column.is_text and dates.is_clock(first):
        t = dates.clock_seconds(table, column)
    else:
        t = dates.elapsed(
            dates.read_dates(table, column, day_first) if column.is_text else column.cells
        )
    numbers.refuse_gaps(table, column, t, "Every row needs its time.")
    steps = np.diff(t)
    # The newest row may come first, but one step back in a clock is more likely midnight.
    if (steps < 0).any() and ((steps > 0).any() or (steps < 0).sum() == 1):
        row = np.flatnonzero(steps < 0)[0] + 1
        what = f", which is earlier than the time in {table.place(row - 1)}"
        raise table.refusal(row, column, what, "Sort the rows, or split the file there.")
    if is_dated and (triples := np.flatnonzero((steps[1:] == 0) & (steps[:-1] == 0))).size:
        mend = "Save the times with more digits. Twice the same marks a step."
        raise table.refusal(triples[0] + 2, column, ", for the third time", mend)
    return t - t.min() if is_dated else t


def _are_days(t: np.ndarray) -> bool:
    return bool(((SPREADSHEET_DAYS[0] < t) & (t < SPREADSHEET_DAYS[1])).all())


def _counted_seconds(table: Table, column: Column, unit: Any) -> np.ndarray:
    if unit is None and is_time_unit(column.heading.stem):
        unit = column.heading.stem
    exact = numbers.exact_seconds(table, column, numbers.unit_of(table, column, unit))
    t = np.array([float(each) for each in exact])
    is_stamp = column.heading.stem in _TIME_NAMES[1] | _TIME_NAMES[-1]
    if is_stamp and not (unit or column.heading.unit) and _are_days(t):
        what = ", which may be a spreadsheet's number for a date"
        raise table.refusal(0, column, what, "Give unit='days' if it is, or else its unit.")
    if not t[0] >= CALENDAR_SECONDS[0] or np.isnan(t).any():
        return t
    if t[0] > CALENDAR_SECONDS[1]:
        mend = "If it counts from 1970, give unit='ms', 'us' or 'ns'."
        raise table.refusal(0, column, ", which is centuries if it is in seconds", mend)
    start = min(exact)
    return np.array([float(each - start) for each in exact])

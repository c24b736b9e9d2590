"""A set of periodic tasks from a table."""

import difflib
from typing import TYPE_CHECKING, Any

import numpy as np

from symsim.errors import fault, listing
from symsim.files import numbers
from symsim.files.table import Column, Heading, Table, load
from symsim.files.units import is_time_unit

if TYPE_CHECKING:
    import pandas as pd

_HEADINGS = {
    "name": ("name", "task name", "taskname", "task", "thread", "task id", "id"),
    "period": ("period", "task period", "cycle time", "cycle", "interval", "t", "ti", "t i"),
    "wcet": (
        *("execution time", "executiontime", "wcet", "worst case execution time", "exec time"),
        *("exec. time", "execution", "exec", "computation time", "run time", "runtime"),
        *("c", "ci", "c i"),
    ),
    "deadline": ("deadline", "relative deadline", "rel. deadline", "d", "di", "d i"),
    "priority": ("priority", "prio", "pri", "p", "pi", "p i"),
    "offset": ("offset", "phase", "release offset", "o"),
}
_SUMS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "subtotal"}
_TIMES = ("period", "wcet", "deadline", "offset")


def read_tasks(
    source: Any,
    *,
    unit: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> "pd.DataFrame":
    """Read a task set as people save it. What is in doubt is refused, with its line.

    Parameters
    ----------
    source
        The path of a CSV file, an open file or a DataFrame. It needs a name, a period and an
        execution time for each task.
    unit
        Of times that name none in their heading or cell. By default seconds.
    decimal, encoding
        For a file that does not show them.

    Returns
    -------
    pandas.DataFrame
        A row for each task, with ``name``, ``period``, ``wcet``, ``deadline``,
        ``priority`` and ``offset``, as ``kernel.task`` takes them, and times in
        seconds. A deadline defaults to the period, and the last two to 0. Priorities are as they
        were written: to a kernel, lower is more urgent.

    Examples
    --------
    >>> import io
    >>> ss.read_tasks(io.StringIO("Task;T [ms];WCET [ms];Prio\\npid;10;2,5;1\\n"))
      name  period    wcet  deadline  priority  offset
    0  pid    0.01  0.0025      0.01       1.0     0.0
    """
    import pandas as pd

    table = load(source, encoding, lambda heading: heading.stem in _HEADINGS["period"])
    found = _columns(table)
    numbers.settle_decimal(table, [c for key, c in found.items() if key != "name"], decimal)
    names = _names(table, found["name"])
    values = _times(table, {key: found[key] for key in _TIMES if key in found}, unit)
    if "priority" in found:
        values["priority"] = numbers.read_numbers(table, found["priority"])
        if not np.isnan(values["priority"]).all():
            mend = "Give every task a priority, or none."
            numbers.refuse_gaps(table, found["priority"], values["priority"], mend)
    frame = pd.DataFrame({"name": names, **values}).reindex(columns=list(_HEADINGS))
    return frame.fillna({"deadline": frame["period"], "priority": 0.0, "offset": 0.0})


def _columns(table: Table) -> dict[str, Column]:
    found = {}
    for key, spellings in _HEADINGS.items():
        matches = [column for column in table.columns if column.heading.stem in spellings]
        if key == "name" and matches:  # A table may have both a number and a name.
            best = min(spellings.index(column.heading.stem) for column in matches)
            matches = [column for column in matches if column.heading.stem == spellings[best]]
        if matches:
            found[key] = table.only(matches, f"for the {spellings[0]}", "Remove or rename one.")
    unnamed = [c for c in table.columns if c.is_text and not c.heading.name and all(c.cells)]
    if "name" not in found and unnamed and len(found) > 1:
        found["name"] = unnamed[0]._replace(heading=Heading("name", ""))
    others = [c.heading for c in table.columns if not any(c is each for each in found.values())]
    for key in (key for key in _HEADINGS if key not in found):
        _check_absent(table, key, others)
    return found


def _check_absent(table: Table, key: str, others: list[Heading]) -> None:
    """A misspelt deadline must not quietly become the period."""
    word = _HEADINGS[key][0]
    for heading in others:
        if word in heading.stem or difflib.get_close_matches(heading.stem, [word], cutoff=0.75):
            what = f"There is no column {word!r} in {table.label}, but one called {heading.name!r}"
            raise fault(what, f"Call it {word!r} if it is that, or else remove it.")
    if key in ("name", "period", "wcet"):
        names = listing(c.heading.name for c in table.columns if c.heading.name) or "no header"
        raise fault(
            f"The table in {table.label} has no column {word!r}: it has {names}",
            "Add or rename one.",
        )


def _names(table: Table, column: Column) -> list[str]:
    names = [cell if column.is_text else f"{cell:.15g}".replace("nan", "") for cell in column.cells]
    rows: dict[str, int] = {}
    for row, name in enumerate(names):
        if not name:
            raise table.refusal(row, column, "", "Give every task a name.")
        if name.casefold().strip(":") in _SUMS:
            raise table.refusal(row, column, ", which looks like no task", "Remove or rename it.")
        if name in rows:
            what = f", as in {table.place(rows[name])}"
            raise table.refusal(row, column, what, "Give every task its own name.")
        rows[name] = row
    return names


def _times(table: Table, columns: dict[str, Column], unit: Any) -> dict[str, np.ndarray]:
    stated = [
        column.heading.name
        for column in columns.values()
        if is_time_unit(column.heading.unit) or numbers.has_own_units(column)
    ]
    times = {}
    for key, column in columns.items():
        exact = numbers.exact_seconds(table, column, numbers.unit_of(table, column, unit))
        times[key] = values = np.array([float(each) for each in exact])
        name = column.heading.name
        if stated and unit is None and name not in stated and (values > 0).any():
            what = f"In {table.label}, {stated[0]!r} has a unit and {name!r} has none"
            raise fault(what, f"Write one, as in '{name} [ms]', or give unit=.")
        if key in ("period", "wcet"):
            numbers.refuse_gaps(table, column, values, "Give one for every task.")
        least = "more than 0" if key in ("period", "deadline") else "0 or more"
        wrong = (values <= 0 if key in ("period", "deadline") else values < 0) | np.isinf(values)
        if wrong.any():
            raise table.refusal(int(wrong.argmax()), column, "", f"Give a time of {least}.")
    return times

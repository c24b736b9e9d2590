"""A user's table as named columns of cells, which remember their lines."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from symsim.errors import FileError, fault, listing, suggestion
from symsim.files import text
from symsim.files.units import is_time_unit

MOST_TITLE_ROWS = 300
_BRACKETED = re.compile(r"(.*?)[\s_]*[\[(](?:in )?([^\[\]()]*(?:\([^()]*\)[^\[\]()]*)*)[\])]")
_SUFFIXED = re.compile(r"(.+?)(?:\s*[/,]\s*|\s+in\s+|[\s_-]+|(?<=[a-z])(?=[A-Z]))([^\W\d_]+)")
_STARTS_AS_VALUE = re.compile(r"[-+−'$]?[.,]?\d|[A-Za-z]{3,9}\.? \d\d?,? \d{4}")


class Heading(NamedTuple):
    name: str
    unit: str

    @classmethod
    def of(cls, cell: str) -> "Heading":
        """Any unit in brackets, as in ``u [V]``, or one of time, as in ``time_ms``."""
        cell = " ".join(cell.lstrip("#%").split())
        if (match := _BRACKETED.fullmatch(cell)) and match[1] and not match[2].isdigit():
            return cls(match[1], match[2].strip())
        if (match := _SUFFIXED.fullmatch(cell)) and is_time_unit(match[2]):
            return cls(cell, match[2])
        return cls(cell, "")

    @property
    def stem(self) -> str:
        """Its name without a unit at the end, in the form for comparing."""
        match = _SUFFIXED.fullmatch(self.name)
        return plain(match[1] if match and match[2] == self.unit else self.name)


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip(" .:")


def is_value(cell: str) -> bool:
    return bool(_STARTS_AS_VALUE.match(cell))


class Column(NamedTuple):
    heading: Heading
    cells: Any  # Texts, or from a DataFrame an array of numbers or times.

    @property
    def is_text(self) -> bool:
        return not isinstance(self.cells, np.ndarray)


@dataclass
class Table:
    label: str
    columns: list[Column]
    lines: Sequence[Any]  # For a DataFrame, the labels of its rows.
    separator: str = ""
    decimal: str | None = field(default=None, init=False)

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.lines[row]}"

    def refusal(self, row: int, column: Column, what: str, mend: str) -> FileError:
        cell = column.cells[row]
        shown = f"{str(cell)!r:.60}" if column.is_text else str(cell)
        where = f"In {self.place(row)} of {self.label}, {column.heading.name!r}"
        return fault(f"{where} is {shown if shown != repr('') else 'empty'}{what}", mend)

    def find(self, name: Any) -> Column:
        """By position, or by name: exactly if there is such a one, else in any case."""
        if isinstance(name, int) and 0 <= name < len(self.columns):
            return self.columns[name]
        wanted = Heading.of(str(name))
        for matches in (
            lambda heading: heading == wanted,
            lambda heading: heading.name == wanted.name,
            lambda heading: plain(heading.name) == plain(wanted.name),
            lambda heading: heading.stem == wanted.stem,
        ):
            if found := [column for column in self.columns if matches(column.heading)]:
                return self.only(found, f"named {name!r}", "Rename one of them.")
        names = [column.heading.name for column in self.columns]
        raise fault(
            f"The table in {self.label} has no column {name!r:.60}", suggestion(name, names)
        )

    def only(self, found: list[Column], what: str, mend: str) -> Column:
        if len(found) > 1:
            names = listing(column.heading.name for column in found)
            raise fault(f"The table in {self.label} has more than one column {what}: {names}", mend)
        return found[0]


def load(source: Any, encoding: str | None, is_key: Callable[[Heading], bool]) -> Table:
    """The header is the first row with a heading that `is_key` above a value."""
    if hasattr(source, "to_frame") and not hasattr(source, "columns"):
        source = source.to_frame()
    if hasattr(source, "columns"):
        return _from_frame(source)
    if_binary = "Save it as CSV, or read it with pandas and give the DataFrame."
    label, content = text.read_text(source, encoding, if_binary)
    separator, rows, lines = text.split(content, label)
    if separator == " ":
        rows = [row[1:] or row if row[0] in "#%" and _is_words(row) else row for row in rows]
    header, first = _find_header(rows, is_key)
    if first is None:
        mend = "Give a table with a header, and commas, semicolons or tabs between its cells."
        raise fault(f"The table in {label} has no rows of numbers", mend)
    names = [""] * len(rows[first]) if header is None else rows[header]
    headings = [Heading.of(cell) for cell in names]
    for row in rows[first if header is None else header + 1 : first]:
        if _is_units(row):
            units = [cell.strip("[]()") for cell in row] + [""] * len(names)
            headings = [h._replace(unit=h.unit or u) for h, u in zip(headings, units, strict=False)]
    kept = [
        k
        for k in range(first, len(rows))
        if rows[k] != names and not (_is_comment(rows[k]) and not is_value("".join(rows[k][1:2])))
    ]
    rows, lines = [rows[k] for k in kept], [lines[k] for k in kept]
    return Table(label, _columns(label, headings, rows, lines), lines, separator)


def _is_words(row: list[str]) -> bool:
    return not any(map(is_value, row))


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith(("#", "%", "//")) and not row[0].startswith("#N/A")


def _is_units(row: list[str]) -> bool:
    return _is_words(row) and any(
        is_time_unit(cell) or re.fullmatch(r"[\[(].*[\])]", cell) for cell in row
    )


def _find_header(
    rows: list[list[str]], is_key: Callable[[Heading], bool]
) -> tuple[int | None, int | None]:
    """The places of the header and of the first row of values."""
    top = rows[:MOST_TITLE_ROWS]
    for k, row in enumerate(top):
        keys = [i for i, cell in enumerate(row) if is_key(Heading.of(cell))]
        first = k + 1
        while first < len(top) and (_is_units(top[first]) or _is_aside(top[first])):
            first += 1
        below = top[first] if first < len(top) else []
        has_value = any(is_value("".join(below[i : i + 1])) for i in keys)
        # A first row with a fault in its key is still a row, and gets its message later.
        if keys and len(row) > 1 and (has_value or (_is_words(row) and not _is_words(below))):
            return k, first
    first = next((k for k, row in enumerate(top) if sum(map(is_value, row)) > 1), len(top))
    if first == len(top):
        return None, None
    while first and is_value(top[first - 1][0]) and len(top[first - 1]) == len(top[first]):
        first -= 1  # A row of values with gaps in it.
    above = [k for k in range(first) if _is_words(top[k]) and not _is_units(top[k])]
    is_header = above and first - above[-1] < 3 and len(top[above[-1]]) > 1
    return above[-1] if is_header else None, first


def _is_aside(row: list[str]) -> bool:
    """A comment, or a rule under the header."""
    return (_is_comment(row) and _is_words(row[1:])) or not "".join(row).strip("-=:+ ")


def _columns(
    label: str, headings: list[Heading], rows: list[list[str]], lines: list[int]
) -> list[Column]:
    width = len(headings)
    for row, line in zip(rows, lines, strict=True):
        if len(row) > width and any(row[width:]):
            what = f"Line {line} of {label} has {len(row)} cells, and its header {width}"
            raise fault(what, "Decimal commas need semicolons between the cells, or quotes.")
    cells = itertools.chain(itertools.zip_longest(*rows, fillvalue=""), [("",) * len(rows)] * width)
    return [Column(heading, column) for heading, column in zip(headings, cells, strict=False)]


def _from_frame(frame: Any) -> Table:
    import pandas as pd

    lines, index = frame.index, frame.index
    if not len(frame):
        raise fault("The DataFrame has no rows", "Give one with values.")
    series = [(name, frame.iloc[:, k]) for k, name in enumerate(frame.columns)]
    if index.nlevels == 1 and (index.name is not None or index.dtype.kind != "i"):
        unnamed = "" if index.dtype.kind not in "fmM" else "time"
        if index.name not in frame.columns:
            series.append((unnamed if index.name is None else index.name, index.to_series()))
    filled = frame.notna().to_numpy().any(axis=1)
    units, columns = frame.attrs.get("units", {}), []
    for name, values in series:
        values, heading = values[filled], Heading.of(str(name))
        if values.dtype.kind in "biuf":
            cells: Any = values.to_numpy(float, na_value=np.nan)
        elif values.dtype.kind == "M":
            cells = pd.to_datetime(values, utc=True).dt.tz_localize(None).to_numpy()
        elif values.dtype.kind == "m":
            cells = values.to_numpy()
        else:
            cells = ["" if pd.isna(each) else str(each).strip() for each in values]
        columns.append(Column(heading._replace(unit=heading.unit or units.get(name, "")), cells))
    return Table("the DataFrame", columns, lines[filled])

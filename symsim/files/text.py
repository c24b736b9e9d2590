"""From the bytes of a file to rows of cells, whatever its encoding and separator."""

import codecs
import csv
import io
import os
import re
from pathlib import Path
from typing import Any

from symsim.errors import fault, mistake

SAMPLE = 300  # Lines from each end of a file that decide how it is split.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"MATLAB 5", b"\x89HDF", b"PAR1"
_VALUE = re.compile(
    r"(?!.*,$)([-+−]?(\d[\d.,'’]*|[.,]\d+)([eE][-+]?\d+)? ?[^\W\d]{0,3}"
    r"|\d[\d./-]+([ T]\d[\d:.,]+\S*( ?[AaPp][Mm])?)?|\d+:[\d:.,]+"
    r"|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}( [\d:.]+)?)"
)
_INVISIBLE, _SPACES = "[\ufeff\u200b\u200e\u200f\x1a]", "[\xa0\u202f\u2009]"


def read_text(source: Any, encoding: str | None, if_binary: str) -> tuple[str, str]:
    """What to call it, and its text with plain line ends and spaces."""
    if isinstance(source, str | os.PathLike):
        label = repr(Path(source).name)
        try:
            content = Path(source).expanduser().read_bytes()
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            what = f"{os.fspath(source)!r:.200} cannot be read: {cause}"
            raise fault(what, "Give the path of a file, or text in an io.StringIO.") from None
    elif hasattr(source, "read"):
        label = "the input"
        try:
            content = source.read()
        except UnicodeError:
            raise fault("The file is open in another encoding", "Give its path.") from None
    else:
        mend = "Give a path or an open file. A table can also be a DataFrame."
        raise mistake(f"Nothing can be read from {source!r:.60}", mend)
    text = content if isinstance(content, str) else _decoded(content, encoding, label, if_binary)
    return label, re.sub(r"\r+\n?", "\n", re.sub(_SPACES, " ", re.sub(_INVISIBLE, "", text)))


def _decoded(content: bytes, encoding: str | None, label: str, mend: str) -> str:
    if content.startswith(_NOT_TEXT):
        raise fault(f"There is no text in {label}: it is a workbook, an archive or the like", mend)
    marked = [name for mark, name in _MARKS.items() if content.startswith(mark)]
    if not marked and content[:200].count(0) > len(content[:200]) / 4:
        marked = ["utf-16-le" if content[0] else "utf-16-be"]
    for candidate in [encoding] if encoding else marked[:1] or ["utf-8", "cp1252"]:
        try:
            return content.decode(candidate)
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        except (LookupError, TypeError):
            raise mistake(f"encoding= is {encoding!r:.60}", "Give one such as 'cp1250'.") from None
    raise fault(f"Line {line} of {label} is not text in {candidate}", "Give encoding=.")


def split(text: str, label: str) -> tuple[str, list[list[str]], list[int]]:
    """The separator, the rows that hold anything, and the line of each."""
    lines = text.split("\n")
    separator = _separator(lines if len(lines) < 2 * SAMPLE else lines[:SAMPLE] + lines[-SAMPLE:])
    if separator == " ":
        # A unit in brackets stays with its name.
        cells = r'"[^"]*"|\S+(?: ?[\[(][^\])]*[\])])?'
        found = [[cell.strip('"') for cell in re.findall(cells, line)] for line in lines]
        numbers = [number for number, row in enumerate(found, 1) if row]
        return separator, [row for row in found if row], numbers
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, numbers, start = [], [], 1
    try:
        for row in reader:
            if reader.line_num > start:
                _check_closed(lines, start, reader.line_num)
            if any(stripped := [cell.strip() for cell in row]):
                rows.append(stripped)
                numbers.append(start)
            start = reader.line_num + 1
    except csv.Error:
        what = f"Line {start} of {label} has a quote that is never closed, or a very long cell"
        raise fault(what, "Mend that line.") from None
    return separator, rows, numbers


def _check_closed(lines: list[str], first: int, last: int) -> None:
    """An open quote would swallow the rows that follow."""
    if "".join(lines[first - 1 : last]).count('"') % 2:
        raise csv.Error


def _separator(lines: list[str]) -> str:
    """The one that gives the most values, and then the fewest other cells beside them."""

    def score(separator: str) -> tuple[int, int]:
        values = others = 0
        for line in lines:
            try:
                row = line.split() if separator == " " else _cells(line, separator)
            except csv.Error:
                continue
            cells = [cell.strip() for cell in row if cell.strip()]
            if len(row) > 1 and (count := sum(bool(_VALUE.fullmatch(cell)) for cell in cells)):
                values, others = values + count, others + len(cells) - count
        return values, -others

    scores = {separator: score(separator) for separator in "\t;|, "}
    # Commas and spaces also stand inside numbers and dates, so they must win clearly.
    strong = max("\t;|", key=scores.__getitem__)
    weak = "," if scores[","][0] > -2 * scores[","][1] else max(", ", key=scores.__getitem__)
    return strong if 2 * scores[strong][0] >= scores[weak][0] else weak


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])

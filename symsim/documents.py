"""What all our files share: JSON with a kind, a version and a checksum, written atomically."""

import contextlib
import hashlib
import importlib.metadata
import json
import math
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from codegen.atomic import write_atomically
from symsim.errors import FileError, SymsimError, users_line
from symsim.host.options import memory_limit

VERSIONS = {"model": 1, "run": 1, "result": 1}
_OPENERS = {"model": "ss.Model.load", "run": "sim.restore", "result": "ss.Result.load"}
BYTES_IN_MEMORY = 12  # For each byte of JSON, roughly.
LINE_LENGTH = 100


def failure(path: Any, what: str, mend: str) -> FileError:
    return FileError(f"{os.fspath(path)!r} {what} ({users_line()}). {mend}")


def digest(content: Any) -> str:
    """Of the content, whatever the spacing of its text."""
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def versions() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in ("numba", "numpy", "sympy")}
    return {
        "symsim": sys.modules["symsim"].__version__,
        **packages,
        "python": platform.python_version(),
    }


def numbers(values: Any) -> Any:
    """A number or an array, with text for what JSON has no number for."""
    if isinstance(values, np.ndarray | np.generic):
        if values.dtype.kind != "f" or np.isfinite(values).all():
            return values.tolist()
        values = values.tolist()
    if isinstance(values, list):
        return [numbers(value) for value in values]
    return repr(values) if isinstance(values, float) and not math.isfinite(values) else values


def as_array(saved: Any, dtype: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """-1 in the shape is any length."""
    array = np.array(saved, dtype)
    if saved is None or (array.size and array.dtype.kind in "iu" and array.tolist() != saved):
        raise ValueError(f"{saved!r:.40} is not a number of its kind")
    return array if shape is None else array.reshape(shape)


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(what)


def _laid_out(content: Any, indent: str) -> str:
    """What is short, or is a list of plain values, stays on one line."""
    items = content.values() if isinstance(content, dict) else content
    if not isinstance(content, dict | list) or not (
        isinstance(content, dict) or any(isinstance(item, dict | list) for item in items)
    ):
        return json.dumps(content, allow_nan=False)
    inner = indent + " "
    parts = [_laid_out(item, inner) for item in items]
    if isinstance(content, dict):
        parts = [f"{json.dumps(key)}: {part}" for key, part in zip(content, parts, strict=True)]
    start, end = "{}" if isinstance(content, dict) else "[]"
    if sum(map(len, parts)) < LINE_LENGTH and not any("\n" in part for part in parts):
        return start + ", ".join(parts) + end
    return f"{start}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{end}"


def text_of(kind: str, content: dict[str, Any]) -> bytes:
    document = {
        "format": f"symsim {kind}",
        "version": VERSIONS[kind],
        "made with": versions(),
        **content,
    }
    return (_laid_out(document | {"checksum": digest(document)}, "") + "\n").encode()


def _checked(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"The path is {path!r:.60} ({users_line()}). Give the name of a file.")
    return Path(path).expanduser()


def write(path: Any, content: bytes | memoryview) -> None:
    target = _checked(path).resolve()
    try:
        if target.exists() and not target.is_file():
            raise OSError(0, "It is not a plain file")
        write_atomically(target, content)
    except OSError as error:
        raise failure(
            path, "cannot be written", f"{error.strerror}. What was there is unchanged."
        ) from error


def read(path: Any) -> bytes:
    try:
        if not (file := _checked(path)).is_file():
            raise OSError(0, "There is no such file")
        if file.stat().st_size > memory_limit() / BYTES_IN_MEMORY:
            raise OSError(0, "It is too large for the memory")
        return file.read_bytes()
    except OSError as error:
        raise failure(path, "cannot be read", f"{error.strerror}.") from error


def parse(path: Any, kind: str, text: bytes) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        mend = "Use ss.Result.load if it is a result." if text[:2] == b"PK" else "Use another copy."
        raise failure(path, f"is cut off, or is no saved {kind}", mend) from None
    found = str(document.get("format") if isinstance(document, dict) else "").removeprefix(
        "symsim "
    )
    if found != kind:
        mend = f"Open it with {_OPENERS[found]}." if found in _OPENERS else "Check the path."
        raise failure(path, f"is no saved {kind}", mend)
    if isinstance(version := document.get("version"), int) and version > VERSIONS[kind]:
        what = (
            f"is in version {version} of its format, and this symsim reads up to {VERSIONS[kind]}"
        )
        raise failure(path, what, "Upgrade symsim.")
    with reading(path):
        if document.pop("checksum", None) != digest(document) or version != VERSIONS[kind]:
            raise failure(
                path, "has been edited or damaged since it was saved", "Use another copy."
            )
    return dict(document)


@contextlib.contextmanager
def reading(path: Any) -> Iterator[None]:
    """Around code that takes a document apart, and trips over what should not be in it."""
    try:
        yield
    except FileError:
        raise
    except SymsimError as error:
        raise failure(path, "cannot be loaded", str(error)) from error
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise failure(path, f"is damaged: {error!s:.200}", "Use another copy.") from error

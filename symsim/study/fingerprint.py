"""A digest of a model, by which a file knows the model that wrote it.

It is the same in every process and wherever the user's code lies. It changes with any name,
constant, default, equation or task. It walks whatever records a `Definition` holds, and skips
empty or false fields, so a field that is added later leaves the digests of older models alone.
"""

import ast
import dataclasses
import enum
import hashlib
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from symsim.errors import Line
from symsim.model.capture import Code
from symsim.model.definition import Definition
from symsim.model.expressions import Numbers
from symsim.model.network import Network

# What a task's code needs only while it is being declared.
SCAFFOLDING = ("own", "helpers", "kept", "slots")
_UNORDERED = (sp.Add, sp.Mul, sp.And, sp.Or, sp.Xor, sp.Max, sp.Min)


def fingerprint(model: Definition, resolution: float) -> str:
    return _Walk({}).digest((model, resolution)).hex()


def _hashed(kind: str, parts: Iterable[bytes]) -> bytes:
    return hashlib.sha256(kind.encode() + b"\0" + b"".join(parts)).digest()


def _fields(item: Any) -> Iterable[str] | None:
    if dataclasses.is_dataclass(item):
        ignored = (
            ("owner", "files", *SCAFFOLDING) if isinstance(item, Code) else ("owner", "arguments")
        )
        return [field.name for field in dataclasses.fields(item) if field.name not in ignored]
    return getattr(item, "_fields", None)  # Named tuples and syntax trees.


def _is_empty(value: Any) -> bool:
    return value is None or (type(value) in (bool, tuple, list, dict, set) and not value)


class _Walk:
    def __init__(self, names: Mapping[sp.Symbol, str]) -> None:
        self._names = names  # Of a block's symbols, whose own numbers are random.
        self._seen: dict[int, tuple[Any, bytes]] = {}

    def digest(self, item: Any) -> bytes:
        if id(item) not in self._seen:
            walk = _Walk(item.symbols) if isinstance(item, Definition) and item.symbols else self
            self._seen[id(item)] = item, walk._new(item)
        return self._seen[id(item)][1]

    def _new(self, item: Any) -> bytes:
        kind = type(item).__name__
        if isinstance(item, Line):
            return _hashed(kind, ())
        if isinstance(item, sp.Basic):
            return self._expression(item)
        if isinstance(item, np.ndarray | np.generic):
            return _hashed(f"{item.dtype} {item.shape}", [item.tobytes()])
        if isinstance(item, numbers.Number | str | bytes | enum.Enum | np.dtype | None):
            return _hashed(kind, [repr(item).encode()])
        if isinstance(item, type):
            return _hashed(item.__name__, map(self.digest, getattr(item, "_fields", ())))
        if isinstance(item, ast.Constant):
            return _hashed(kind, [repr(item.value).encode()])
        if (fields := _fields(item)) is not None:
            values = {name: getattr(item, name, None) for name in sorted(fields)}
            kept = {name: value for name, value in values.items() if not _is_empty(value)}
            return _hashed(kind if isinstance(item, ast.AST) else "record", [self.digest(kept)])
        if isinstance(item, Network):
            return _hashed(
                kind,
                [
                    self.digest(
                        {
                            k: v
                            for k, v in vars(item).items()
                            if k not in ("_values", "_code", "_arguments")
                        }
                    )
                ],
            )
        if isinstance(item, Mapping):
            return _hashed("table", [self.digest(each) for pair in item.items() for each in pair])
        if isinstance(item, list | tuple):
            return _hashed("list", map(self.digest, item))
        if isinstance(item, set | frozenset):
            return _hashed("set", sorted(map(self.digest, item)))
        raise TypeError(f"a model holds a {kind}, which has no fingerprint")

    def _expression(self, expr: sp.Basic) -> bytes:
        if isinstance(expr, Numbers):
            return self.digest(expr.values)
        if isinstance(expr, sp.Symbol):
            return _hashed("symbol", [self._names.get(expr, expr.name).encode()])
        if not expr.args:
            return _hashed("atom", [sp.srepr(expr).encode()])
        parts = [self.digest(arg) for arg in expr.args]
        return _hashed(
            type(expr).__name__, sorted(parts) if isinstance(expr, _UNORDERED) else parts
        )

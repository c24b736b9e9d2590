"""Carries a model's definition to another process."""

import dataclasses
import io
import pickle
from typing import Any

import sympy as sp

from symsim.model.definition import Definition
from symsim.model.expressions import resolution
from symsim.taskcode.capture import Code

try:
    # It comes with Dask, and also carries the classes that a notebook defines.
    from cloudpickle import Pickler
except ImportError:
    from pickle import Pickler


# What a task's code needs only while it is being declared.
SCAFFOLDING = ("own", "helpers", "kept", "slots", "recalled")


def _resolution() -> sp.Symbol:
    return resolution


def _code(fields: dict[str, Any]) -> Code:
    return Code(own=None, **fields)  # type: ignore[arg-type]


def _as_it_was(kind: type, args: tuple[sp.Basic, ...]) -> sp.Basic:
    """Evaluating again could simplify it further, and so change the generated code."""
    return kind(*args, evaluate=False)


class _Packer(Pickler):
    def reducer_override(self, item: Any) -> Any:
        if item is resolution:  # Each process has its own.
            return _resolution, ()
        if isinstance(item, Code):
            names = [each.name for each in dataclasses.fields(item) if each.name not in SCAFFOLDING]
            return _code, ({name: getattr(item, name) for name in names},)
        if isinstance(item, sp.Add | sp.Mul | sp.Pow | sp.Function | sp.Rel | sp.Max | sp.Min):
            return _as_it_was, (type(item), item.args)
        inherited = getattr(super(), "reducer_override", None)
        return inherited(item) if inherited else NotImplemented


def pack(model: Definition) -> bytes:
    buffer = io.BytesIO()
    _Packer(buffer, pickle.HIGHEST_PROTOCOL).dump(model)
    return buffer.getvalue()


def unpack(packed: bytes) -> Definition:
    """Only for what `pack` gave, inside a pickle that is being loaded anyway."""
    model: Definition = pickle.loads(packed)
    return model

"""Carries a model's definition to another process."""

import io
from typing import Any

import cloudpickle
import sympy as sp

from symsim.model.definition import Definition
from symsim.model.expressions import resolution


def own_resolution() -> sp.Symbol:
    return resolution


def unevaluated(kind: type, args: tuple[sp.Basic, ...]) -> sp.Basic:
    """Evaluating again could simplify it further, and so change the generated code."""
    return kind(*args, evaluate=False)


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if item is resolution:  # Each process has its own.
            return own_resolution, ()
        if isinstance(item, sp.Add | sp.Mul | sp.Pow | sp.Function | sp.Rel | sp.Max | sp.Min):
            return unevaluated, (type(item), item.args)
        return super().reducer_override(item)


def pack(model: Definition) -> bytes:
    buffer = io.BytesIO()
    _Packer(buffer).dump(model)
    return buffer.getvalue()

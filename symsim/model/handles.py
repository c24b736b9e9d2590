"""Handles: what users hold in place of signals, parameters and blocks."""

import functools
import numbers
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy as sp

from symsim.errors import ModelError, mistake, users_line
from symsim.model.expressions import Dot, Expression, Select, as_real, expression


class MisuseError(ModelError, TypeError):
    """A handle was treated as if it had a value already."""


def _binary(function: Callable[..., Any], swap: bool = False) -> Any:
    def method(self: "Operand", other: Expression) -> sp.Expr:
        operands = self._sympy_(), as_real(expression(other, f"What is combined with {self!r}"))
        return function(*(operands[::-1] if swap else operands))

    return method


def _logical(function: Callable[..., Any]) -> Any:
    return lambda self, other: function(self._sympy_(), expression(other))


_REFLECTED = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.remainder: "__rmod__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}


class Operand:
    """Stands for a sympy symbol without being one, so that it has no attributes of its own."""

    def _sympy_(self) -> sp.Symbol:
        raise NotImplementedError

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, swap=True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, swap=True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, swap=True)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _binary(operator.truediv, swap=True)
    __floordiv__ = _binary(operator.floordiv)
    __rfloordiv__ = _binary(operator.floordiv, swap=True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, swap=True)
    __pow__, __rpow__ = _binary(operator.pow), _binary(operator.pow, swap=True)
    __matmul__, __rmatmul__ = _binary(Dot), _binary(Dot, swap=True)
    __lt__, __le__, __gt__, __ge__ = _binary(sp.Lt), _binary(sp.Le), _binary(sp.Gt), _binary(sp.Ge)
    __and__ = __rand__ = _logical(sp.And)
    __or__ = __ror__ = _logical(sp.Or)

    def __invert__(self) -> sp.Basic:
        return sp.Not(self._sympy_())

    def __neg__(self) -> sp.Expr:
        return -self._sympy_()

    def __pos__(self) -> sp.Expr:
        return self._sympy_()

    def __abs__(self) -> sp.Expr:
        return sp.Abs(self._sympy_())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            parts = (index.start, index.stop, index.step)
            if index.step != 0 and all(isinstance(part, numbers.Integral | None) for part in parts):
                return Select(self._sympy_(), *(sp.nan if p is None else int(p) for p in parts))
        indices = index if isinstance(index, tuple) else (index,)
        if all(isinstance(each, numbers.Integral) for each in indices):
            return functools.reduce(Select, map(int, indices), self._sympy_())
        raise mistake(f"{self!r} cannot be indexed by {index!r}", "Use a whole number or a slice.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if ufunc in _REFLECTED and method == "__call__" and args[1] is self:
            return getattr(self, _REFLECTED[ufunc])(args[0])
        raise self._refusal(
            f"numpy's {ufunc.__name__} needs a number", "Use sympy's function instead."
        )

    def __hash__(self) -> int:
        return hash(self._sympy_())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Operand | sp.Basic | numbers.Number):
            return NotImplemented
        # Dictionaries compare keys whose hashes are equal, and that must not raise.
        if hash(other) == hash(self):
            return bool(self._sympy_() == expression(other))
        raise self._refusal(
            "== and != need values", f"Write sp.Eq({self!r}, {other!r}) or sp.Ne(...)."
        )

    def __bool__(self) -> bool:
        mend = f"Write sp.Piecewise((a, {self!r} > 0), (b, True))."
        raise self._refusal("`if`, `and`, `or` and `not` need a value", mend)

    def __float__(self) -> float:
        raise self._refusal(
            "float() and math's functions need a number", "Use sympy's: sp.sin(...)."
        )

    def __round__(self, digits: int | None = None) -> Any:
        raise self._refusal("round() needs a number", "Use sp.floor(x + 0.5) or blocks.Quantiser.")

    def __iter__(self) -> Iterator[Any]:
        raise self._refusal("it cannot be unpacked", f"Take elements by index: {self!r}[0].")

    def _refusal(self, problem: str, mend: str) -> MisuseError:
        return MisuseError(
            f"{self!r} has no value until the model runs, and {problem} ({users_line()}). {mend}"
        )

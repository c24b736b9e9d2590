"""Figures of a whole run. They can be combined: ``sp.sqrt(ss.mean(y**2))``."""

import sympy as sp

from symsim.model.expressions import Expression, Opaque, as_real, expression


class Measure(Opaque):
    pass


class Final(Measure):
    pass


class Integral(Measure):
    pass


class Mean(Measure):
    pass


class Maximum(Measure):
    pass


class Figure(Measure):
    """``Figure(misses of a kernel, number of its task or -1, index in FIGURES)``."""


def final(signal: Expression) -> sp.Expr:
    """The value at the end of the run."""
    value = as_real(expression(signal))
    return value if isinstance(value, Figure) else Final(value)


def integral(signal: Expression) -> sp.Expr:
    """The integral over the run, under the solver's error control."""
    return Integral(as_real(expression(signal)))


def mean(signal: Expression) -> sp.Expr:
    """The integral over the run, divided by its length."""
    return Mean(as_real(expression(signal)))


def maximum(signal: Expression) -> sp.Expr:
    """The largest value, wherever it lies between the solver's steps."""
    return Maximum(as_real(expression(signal)))


def minimum(signal: Expression) -> sp.Expr:
    """The smallest value, wherever it lies between the solver's steps."""
    return -Maximum(-as_real(expression(signal)))

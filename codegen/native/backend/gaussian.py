"""The error function and its complement, as vector instructions."""

from typing import Any

from codegen.native.backend.approximation import (
    clamp,
    fitted,
    head,
    long_polynomial,
    signed_like,
    unless,
)
from codegen.native.backend.elementary import exp
from codegen.native.backend.vector import Vector


def _near_zero(precise: Any, square: Any) -> Any:
    return precise.erf(x := precise.sqrt(square)) / x - 1


def _scaled_tail(precise: Any, t: Any) -> Any:
    """Shepherd and Laframboise (1981): this is nearly flat, from zero to infinity."""
    a = 4 * (1 + t) / (1 - t)
    return (1 + 2 * a) * precise.exp(a * a) * precise.erfc(a) - 1


def _tail(x: Vector) -> Vector:
    """The complement at ``abs(x)``."""
    a = clamp(abs(x), 0.0, 28.0)
    top = head(a, 26)
    bell = exp(-(top * top), (top - a) * (top + a))
    flat = long_polynomial((a - 4.0) / (a + 4.0), fitted(_scaled_tail, -1, 0.75, 23))
    return bell.multiply_add(flat, bell) / a.multiply_add(2.0, 1.0)


def erf(x: Vector) -> Vector:
    near = x.multiply_add(long_polynomial(x * x, fitted(_near_zero, 0, 1, 13)), x)
    return unless(abs(x) > 1.0, near, lambda: signed_like(1.0 - _tail(x), x), is_rare=False)


def erfc(x: Vector) -> Vector:
    tail = _tail(x)
    return (x < 0.0).select(2.0 - tail, tail)

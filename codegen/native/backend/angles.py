"""The inverses of the circular functions, as vector instructions."""

import math
from typing import Any

from codegen.native.backend.approximation import PI, fitted, long_polynomial, signed_like, split
from codegen.native.backend.vector import Vector


def _atan_tail(precise: Any, square: Any) -> Any:
    return (precise.atan(t := precise.sqrt(square)) / t - 1) / square


def _asin_tail(precise: Any, square: Any) -> Any:
    return (precise.asin(t := precise.sqrt(square)) / t - 1) / square


def _from_eighths(eighths: Vector, t: Vector, tail: Vector) -> Vector:
    """That many eighths of a turn, and ``t + t * tail``."""
    high, low = split(PI / 4, 2)
    return eighths.multiply_add(high, t + t.multiply_add(tail, eighths * low))


def atan2(y: Vector, x: Vector) -> Vector:
    is_steep = abs(y) > abs(x)
    short, long = is_steep.select(abs(x), abs(y)), is_steep.select(abs(y), abs(x))
    # Near the diagonal the angle is taken from there. Halves keep the sum from overflowing.
    is_near, scale = short + short > long, (long > 1.0).select(0.5, 1.0)
    above = is_near.select((short - long) * scale, short)
    t = above / is_near.select(short * scale + long * scale, long)
    is_level = short == long  # Two zeros or two infinities have no quotient.
    t, eighths = is_level.select(0.0, t), (is_near | (short == math.inf)).select(1.0, 0.0)
    t, eighths = is_steep.select(-t, t), is_steep.select(2.0 - eighths, eighths)
    is_left = signed_like(x.lift(1.0), x) < 0.0
    t, eighths = is_left.select(-t, t), is_left.select(4.0 - eighths, eighths)
    square = t * t
    tail = square * long_polynomial(square, fitted(_atan_tail, 0, 0.25, 13))
    return signed_like(_from_eighths(eighths, t, tail), y)


def atan(x: Vector) -> Vector:
    return atan2(x, x.lift(1.0))


def _arc(x: Vector) -> tuple[Vector, Vector, Vector]:
    """Whether ``abs(x)`` is over a half, t, and a tail.

    ``t + t * tail`` is the arc cosine of ``abs(x)`` if it is, and otherwise its arc sine.
    """
    is_large = abs(x) > 0.5
    square = is_large.select(0.5 * (1.0 - abs(x)), x * x)
    t = is_large.select(2.0 * square.intrinsic("sqrt"), abs(x))
    return is_large, t, square * long_polynomial(square, fitted(_asin_tail, 0, 0.25, 13))


def asin(x: Vector) -> Vector:
    is_large, t, tail = _arc(x)
    return signed_like(_from_eighths(is_large.select(2.0, 0.0), is_large.select(-t, t), tail), x)


def acos(x: Vector) -> Vector:
    is_large, t, tail = _arc(x)
    eighths = is_large.select((x < 0.0).select(4.0, 0.0), 2.0)
    return _from_eighths(eighths, is_large.select(signed_like(t, x), -x), tail)

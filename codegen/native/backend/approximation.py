"""What the elementary functions are made of: polynomials, split constants and rare branches."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import mpmath
from llvmlite import ir

from codegen.native.backend.vector import Vector, declare

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")


def split(number: Fraction, count: int) -> list[float]:
    """Floats that sum to `number`. All but the last have 32 bits, so products are exact."""
    parts = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(number)
        parts.append(math.ldexp(round(mantissa * 2**32), exponent - 32))
        number -= Fraction(parts[-1])
    return [*parts, float(number)]


@functools.cache
def economised(series: tuple[Fraction, ...], low: float, high: float, terms: int) -> list[float]:
    """Shorten a power series on an interval, by subtracting Chebyshev polynomials."""
    slope = 2 / (Fraction(high) - Fraction(low))
    shift = -1 - slope * Fraction(low)
    chebyshev = [[Fraction(1)], [shift, slope]]
    while len(chebyshev) < len(series):
        last, older = chebyshev[-1], chebyshev[-2]
        zero = [Fraction(0)]
        columns = zip(last + zero, zero + last, older + 2 * zero, strict=True)
        chebyshev.append([2 * (shift * a + slope * b) - c for a, b, c in columns])
    kept = list(series)
    while len(kept) > terms:
        top = chebyshev[len(kept) - 1]
        kept = [a - kept[-1] / top[-1] * b for a, b in zip(kept[:-1], top, strict=False)]
    return [float(coefficient) for coefficient in kept]


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.lift(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.multiply_add(x, coefficient)
    return total


@functools.cache
def fitted(function: Callable[[Any, Any], Any], low: float, high: float, terms: int) -> list[float]:
    """The polynomial that equals ``function(mpmath, x)`` at Chebyshev's points of an interval."""
    precise = mpmath.MPContext()
    precise.dps = 40
    middle, half = (precise.mpf(high) + low) / 2, (precise.mpf(high) - low) / 2
    xs = [middle + half * precise.cospi(precise.mpf(k + 0.5) / terms) for k in range(terms)]
    # Newton's divided differences, and then his form multiplied out.
    c = [function(precise, x) for x in xs]
    for order in range(1, terms):
        for k in range(terms - 1, order - 1, -1):
            c[k] = (c[k] - c[k - 1]) / (xs[k] - xs[k - order])
    for order in range(terms - 2, -1, -1):
        for k in range(order, terms - 1):
            c[k] -= xs[order] * c[k + 1]
    return [float(coefficient) for coefficient in c]


def long_polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """The even and the odd powers side by side, which halves the wait for one lane."""
    square = x * x
    even, odd = (polynomial(square, coefficients[first::2]) for first in (2, 1))
    return even.multiply_add(x, odd).multiply_add(x, coefficients[0])


def head(x: Vector, bits: int) -> Vector:
    """The leading bits. Products of heads are exact with or without fused multiplication."""
    return (x.bits() & -(1 << (53 - bits))).as_float()


def signed_like(x: Vector, other: Vector) -> Vector:
    return x.intrinsic("copysign", other)


def clamp(x: Vector, low: float, high: float) -> Vector:
    """A NaN passes through."""
    x = (x > high).select(high, x)
    return (x < low).select(low, x)


def outlined(
    name: str, formula: Callable[..., Vector], *args: Vector, cold: bool = False
) -> Vector:
    """Call a formula as a function of the module, so that LLVM decides about inlining it."""
    module, kind = args[0].builder.module, args[0].value.type
    function = declare(module, f"lanes.{name}.{args[0].width}", kind, *[kind] * len(args))
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        for attribute in ("noinline", "cold") if cold else ():
            function.attributes.add(attribute)
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(formula(*(Vector(builder, value) for value in function.args)).value)
    return args[0].wrap(args[0].builder.call(function, [arg.value for arg in args]))


def unless(unusual: Vector, usual: Vector, other: Callable[[], Vector], is_rare: bool) -> Vector:
    """`other` in the unusual lanes. It is computed only if there is one."""
    builder = usual.builder
    before = builder.block
    with builder.if_then(unusual.any(), likely=False if is_rare else None):
        mended = unusual.select(other(), usual)
        inside = builder.block
    result = builder.phi(usual.value.type)
    result.add_incoming(usual.value, before)
    result.add_incoming(mended.value, inside)
    return usual.wrap(result)

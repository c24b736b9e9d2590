"""Elementary functions as vector instructions. One call of the C library would undo the lanes.

Each reduces its argument to a short interval and sums a polynomial. The few arguments for
which the reduction fails go to the C library, and only in the lanes that hold them.
"""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from llvmlite import ir

from codegen.native.backend.vector import DOUBLE, Vector, declare
from codegen.native.lanes import BULGE, GOLDEN, MIXER

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")

# Adding this rounds to a whole number, and leaves that number in the low bits.
ROUNDER = 1.5 * 2.0**52
SIGN_BIT = 1 << 63


def _split(number: Fraction, count: int) -> list[float]:
    """Floats that sum to `number`. All but the last have 32 bits, so products are exact."""
    parts = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(number)
        parts.append(math.ldexp(round(mantissa * 2**32), exponent - 32))
        number -= Fraction(parts[-1])
    return [*parts, float(number)]


@functools.cache
def _economised(series: tuple[Fraction, ...], low: float, high: float, terms: int) -> list[float]:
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


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.lift(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.multiply_add(x, coefficient)
    return total


def _reduce(x: Vector, multiple: Vector, parts: list[float]) -> Vector:
    for part in parts:
        x = multiple.multiply_add(-part, x)
    return x


def _clamp(x: Vector, low: float, high: float) -> Vector:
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


def c_library(name: str, *args: Vector, cold: bool = False) -> Vector:
    def each_lane(first: Vector, *others: Vector) -> Vector:
        function = declare(first.builder.module, name, DOUBLE, *[DOUBLE] * len(args))
        return first.map(lambda *values: first.builder.call(function, values), *others)

    return outlined(f"libm.{name}", each_lane, *args, cold=cold)


def _unless(unusual: Vector, usual: Vector, name: str, *args: Vector) -> Vector:
    builder = usual.builder
    before = builder.block
    with builder.if_then(unusual.any(), likely=False):
        mended = unusual.select(c_library(name, *args, cold=True), usual)
        inside = builder.block
    result = builder.phi(usual.value.type)
    result.add_incoming(usual.value, before)
    result.add_incoming(mended.value, inside)
    return usual.wrap(result)


def _sine_from(x: Vector, half_turns: Vector, rounded: Vector, name: str) -> Vector:
    series = tuple(Fraction((-1) ** (k + 1), math.factorial(2 * k + 3)) for k in range(12))
    r = _reduce(x, half_turns, _split(PI, 3))
    r = (r.bits() ^ (rounded.bits() << 63)).as_float()
    square = r * r
    value = (r * square).multiply_add(_polynomial(square, _economised(series, 0, 2.4675, 8)), r)
    return _unless(abs(x) > 1e6, _clamp(value, -1.0, 1.0), name, x)


def sin(x: Vector) -> Vector:
    rounded = x.multiply_add(float(1 / PI), ROUNDER)
    return _sine_from(x, rounded - ROUNDER, rounded, "sin")


def cos(x: Vector) -> Vector:
    rounded = x.multiply_add(float(1 / PI), 0.5) + ROUNDER
    return _sine_from(x, rounded - ROUNDER - 0.5, rounded, "cos")


def tan(x: Vector) -> Vector:
    return sin(x) / cos(x)


def _exp_parts(x: Vector, correction: Vector | None = None) -> tuple[Vector, Vector]:
    """k and p such that exp(x + correction) = 2**k (1 + p)."""
    series = tuple(Fraction(1, math.factorial(k + 2)) for k in range(15))
    k = x.multiply_add(float(1 / LN2), ROUNDER) - ROUNDER
    r = _reduce(x, k, _split(LN2, 2))
    if correction is not None:
        r = r + correction
    return k, (r * r).multiply_add(_polynomial(r, _economised(series, -0.35, 0.35, 11)), r)


def _two_to(k: Vector) -> Vector:
    return ((k + (ROUNDER + 1023.0)).bits() << 52).as_float()


def exp(x: Vector, correction: Vector | None = None) -> Vector:
    k, p = _exp_parts(_clamp(x, -750.0, 750.0), correction)
    # Two factors, since 2**k alone may overflow or be subnormal.
    half = k.multiply_add(0.5, ROUNDER) - ROUNDER
    return (p + 1.0) * _two_to(half) * _two_to(k - half)


def tanh(x: Vector) -> Vector:
    k, p = _exp_parts(_clamp(2.0 * abs(x), 0.0, 40.0))
    scale = _two_to(k)
    less_one = scale.multiply_add(p, scale - 1.0)
    return ((less_one / (less_one + 2.0)).bits() | (x.bits() & SIGN_BIT)).as_float()


def _log_parts(x: Vector) -> tuple[Vector, Vector]:
    """k and f such that x = 2**k (1 + f), with 1 + f between the roots of 1/2 and 2."""
    tiny = x < 2.0**-1022
    bits = tiny.select(x * 2.0**54, x).bits()
    root_half = x.lift(math.sqrt(0.5)).bits()
    shifted = bits - root_half + (1023 << 52)
    k = ((shifted >> 52) | x.lift(2.0**52).bits()).as_float() - (2.0**52 + 1023.0)
    mantissa = ((shifted & (2**52 - 1)) + root_half).as_float()
    return tiny.select(k - 54.0, k), mantissa - 1.0


def _atanh_tail(square: Vector, first_power: int, terms: int) -> Vector:
    series = tuple(Fraction(2, first_power + 2 * k) for k in range(13))
    return _polynomial(square, _economised(series, 0, 0.0295, terms))


def log(x: Vector) -> Vector:
    # log(1 + f) = 2 atanh(s) with s = f / (2 + f), and 2 s = f - s f.
    k, f = _log_parts(x)
    s = f / (f + 2.0)
    square = s * s
    high, low = _split(LN2, 2)
    small = s.multiply_add(square.multiply_add(_atanh_tail(square, 3, 7), -f), k * low)
    value = k.multiply_add(high, f + small)
    value = (x < math.inf).select(value, x)
    return (x <= 0.0).select((x == 0.0).select(-math.inf, math.nan), value)


def _head(x: Vector, bits: int) -> Vector:
    """The leading bits. Products of heads are exact with or without fused multiplication."""
    return (x.bits() & -(1 << (53 - bits))).as_float()


def _exact_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _long_log(x: Vector) -> tuple[Vector, Vector]:
    """The logarithm as a sum of two doubles, good to about 62 bits."""
    k, f = _log_parts(x)
    s = f / (f + 2.0)
    head, f_head = _head(s, 11), _head(f, 26)
    rest = (f - 2.0 * head - head * f_head - head * (f - f_head)) / (f + 2.0)
    cube, square = head * head * head, s * s
    third = float(Fraction(round(Fraction(2, 3) * 2**19), 2**19))
    high, low = _split(LN2, 2)
    small = k * low + cube * float(Fraction(2, 3) - Fraction(third))
    small = small + rest * (square + s * head + head * head) * (2 / 3)
    small = small + square * square * s * _atanh_tail(square, 5, 8)
    total = k * high
    for part in (2.0 * head, cube * third, 2.0 * rest):
        total, error = _exact_sum(total, part)
        small = small + error
    return _exact_sum(total, small)


def power(x: Vector, y: Vector) -> Vector:
    high, low = _long_log(x)
    high_head, y_head = _head(high, 26), _head(y, 26)
    small = (y - y_head) * high_head + y * ((high - high_head) + low)
    product, error = _exact_sum(y_head * high_head, small)
    value = exp(product, (abs(product) < 750.0).select(error, 0.0))
    usual = (x > 0.0) & (x < math.inf) & (abs(y) < 1e300)
    return _unless(~usual, value, "pow", x, y)


def rough_power(x: Vector, y: Vector) -> Vector:
    bits = abs(x).bits()
    exponent = ((bits >> 52) | x.lift(2.0**52).bits()).as_float() - (2.0**52 + 1023.0)
    share = ((bits & (2**52 - 1)) | x.lift(1.0).bits()).as_float() - 1.0
    logarithm = y * share.multiply_add(share.multiply_add(-BULGE, 1 + BULGE), exponent)
    whole = logarithm.intrinsic("floor")
    return _polynomial(logarithm - whole, [1.0, 1 - BULGE, BULGE]) * _two_to(whole)


def uniform(*parts: Vector) -> Vector:
    word = parts[0].lift(0)
    for part in parts:
        word = word + (part + 2.0**52).bits() * GOLDEN
        for shift, factor in MIXER:
            word = (word ^ (word >> shift)) * factor
        word = word ^ (word >> 31)
    return ((word >> 12) | word.lift(1.0).bits()).as_float() - (1.0 - 2.0**-53)

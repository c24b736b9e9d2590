"""Arithmetic on lanes: one number for each of several runs that are computed side by side.

`Lanes` and `Mask` are LLVM vectors, so code written with them is vectorised by construction.
They take the usual operators; masks combine with ``&``, ``|`` and ``~``. No operation is fused
or reordered unless it says so, and so a lane's result does not depend on the width.
"""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np

from codegen.native.routine import primitive

Lanes: TypeAlias = Annotated[Any, "lanes"]
Mask: TypeAlias = Annotated[Any, "mask"]

inf = math.inf
nan = math.nan
EPSILON = 2.0**-52


@primitive
def where(mask: Mask, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return np.float64(chosen if mask else otherwise)


@primitive
def any_lane(mask: Mask) -> bool:
    return bool(mask)


@primitive
def least(value: Lanes) -> float:
    """The smallest of the lanes, none of which may be NaN."""
    return float(value)


@primitive
def pick(value: Lanes | Mask, lane: int) -> Any:
    """One lane as a plain float or bool."""
    return value


@primitive
def spread(value: Any, like: Lanes) -> Lanes | Mask:
    """A float or bool in each of as many lanes as `like` has."""
    return np.bool_(value) if isinstance(value, bool | np.bool_) else np.float64(value)


@primitive
def lane_count(like: Lanes) -> int:
    return 1


@primitive
def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """``a * b + c``, with one rounding where the CPU can."""
    return np.float64(a) * b + c


def dot(first: tuple[Lanes, Lanes], *pairs: tuple[Lanes, Lanes]) -> Lanes:
    """The sum of the products, by `multiply_add` from the left. For straight routines only."""
    total = first[0] * first[1]
    for a, b in pairs:
        total = a * b + total
    return total


@primitive
def rough_power(x: Lanes, y: Lanes) -> Lanes:
    """``x ** y`` to 1%, for ``|y| < 1``: a parabola for the logarithm and one for the power.

    Zero counts as the smallest double, and infinity and NaN as the largest.
    """
    exponent, fraction = divmod(int(np.float64(abs(x)).view(np.uint64)), 2**52)
    share = fraction / 2**52
    logarithm = y * (exponent - 1023 + share + BULGE * share * (1 - share))
    whole, share = divmod(logarithm, 1)
    return np.float64(math.ldexp(1 + share - BULGE * share * (1 - share), int(whole)))


BULGE = 0.344


@primitive
def erf(x: Lanes) -> Lanes:
    return np.float64(math.erf(x))


@primitive
def erfc(x: Lanes) -> Lanes:
    return np.float64(math.erfc(x))


@primitive
def uniform(seed: Lanes, stream: Lanes, draw: Lanes) -> Lanes:
    """Draw number `draw` of a stream, in (0, 1). All three arguments are whole numbers.

    Three rounds of the SplitMix64 mixer, so that a stream needs no state but its counter.
    """
    word = 0
    for part in (seed, stream, draw):
        word = (word + (int(np.float64(part + 2.0**52).view(np.uint64)) * GOLDEN)) % 2**64
        for shift, factor in MIXER:
            word = (word ^ word >> shift) * factor % 2**64
        word ^= word >> 31
    return np.float64(((word >> 12) + 0.5) * 2.0**-52)


GOLDEN = 0x9E3779B97F4A7C15
MIXER = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def _from_numpy(name: str, ufunc: np.ufunc) -> Any:
    def operation(*args: Lanes) -> Lanes:
        return ufunc(*map(np.float64, args))

    operation.__name__ = operation.__qualname__ = name
    return primitive(operation)


# Both pass a NaN on.
minimum = _from_numpy("minimum", np.minimum)
maximum = _from_numpy("maximum", np.maximum)

sign = _from_numpy("sign", np.sign)
floor = _from_numpy("floor", np.floor)
sqrt = _from_numpy("sqrt", np.sqrt)
sin = _from_numpy("sin", np.sin)
cos = _from_numpy("cos", np.cos)
tan = _from_numpy("tan", np.tan)
exp = _from_numpy("exp", np.exp)
log = _from_numpy("log", np.log)
tanh = _from_numpy("tanh", np.tanh)
power = _from_numpy("power", np.power)
asin = _from_numpy("asin", np.arcsin)
acos = _from_numpy("acos", np.arccos)
atan = _from_numpy("atan", np.arctan)
atan2 = _from_numpy("atan2", np.arctan2)
sinh = _from_numpy("sinh", np.sinh)
cosh = _from_numpy("cosh", np.cosh)
asinh = _from_numpy("asinh", np.arcsinh)
acosh = _from_numpy("acosh", np.arccosh)
atanh = _from_numpy("atanh", np.arctanh)

"""Stand-ins that make an array."""

import numpy as np
from numba import types

from codegen.native.python.arrays.nests import (
    arrayed,
    chosen_dtype,
    copying,
    dtype_of,
    is_number,
    operand_dtype,
    plain,
    shape_of,
)
from codegen.native.python.arrays.tables import Kind, lines, packed, refusal, require, stand_in


def lengths(shape: Kind, path: str = "shape") -> list[str]:
    """Source for each length in a shape that the user gave."""
    if isinstance(shape, types.BaseTuple):
        given = [(length, f"{path}[{d}]") for d, length in enumerate(shape)]
    else:
        given = [(shape, path)]
    if not all(isinstance(plain(length), types.Integer) for length, _ in given):
        raise refusal("A shape must be an integer or a tuple of integers. Use int(n) for a float.")
    return [f"np.int64({length})" for _, length in given]


@stand_in("np.array")
def array(object: Kind, dtype: Kind = None) -> str:
    chosen = chosen_dtype(dtype, dtype_of(object))
    return lines(
        f"out = np.empty({packed(shape_of(object, 'object'))}, np.{chosen})",
        copying(object, "object", chosen, lambda index: f"out[{packed(index)}]"),
        "return out",
    )


@stand_in("np.asarray")
def asarray(a: Kind, dtype: Kind = None) -> str:
    return f"return {arrayed(a, 'a', chosen_dtype(dtype, dtype_of(a)))}"


@stand_in(".astype")
def astype(a: Kind, dtype: Kind) -> str:
    return f"return array(a, np.{chosen_dtype(dtype, float)})"


def _filled(shape: list[str], value: str, dtype: np.dtype) -> str:
    return lines(
        f"out = np.empty({packed(shape)}, np.{dtype})", f"fill(out, {value})", "return out"
    )


@stand_in("np.empty")
def empty(shape: Kind, dtype: Kind = None) -> str:
    return f"return np.empty({packed(lengths(shape))}, np.{chosen_dtype(dtype, float)})"


@stand_in("np.zeros")
def zeros(shape: Kind, dtype: Kind = None) -> str:
    return f"return np.zeros({packed(lengths(shape))}, np.{chosen_dtype(dtype, float)})"


@stand_in("np.ones")
def ones(shape: Kind, dtype: Kind = None) -> str:
    return _filled(lengths(shape), "True", chosen_dtype(dtype, float))


@stand_in("np.full")
def full(shape: Kind, fill_value: Kind, dtype: Kind = None) -> str:
    return _filled(lengths(shape), "fill_value", chosen_dtype(dtype, dtype_of(fill_value)))


@stand_in("np.zeros_like", "np.empty_like")
def zeros_like(a: Kind, dtype: Kind = None) -> str:
    return f"return np.zeros({packed(shape_of(a, 'a'))}, np.{chosen_dtype(dtype, dtype_of(a))})"


@stand_in("np.ones_like")
def ones_like(a: Kind, dtype: Kind = None) -> str:
    return _filled(shape_of(a, "a"), "True", chosen_dtype(dtype, dtype_of(a)))


@stand_in("np.full_like")
def full_like(a: Kind, fill_value: Kind, dtype: Kind = None) -> str:
    return _filled(shape_of(a, "a"), "fill_value", chosen_dtype(dtype, dtype_of(a)))


@stand_in("np.eye")
def eye(N: Kind, M: Kind = None, k: Kind = 0, dtype: Kind = None) -> str:
    shape = lengths(N, "N") + (lengths(N, "N") if M == types.none else lengths(M, "M"))
    return lines(
        f"out = np.zeros({packed(shape)}, np.{chosen_dtype(dtype, float)})",
        "for i in range(len(out)):",
        "    if 0 <= i + k < out.shape[1]: out[i, i + k] = 1",
        "return out",
    )


@stand_in("np.identity")
def identity(n: Kind, dtype: Kind = None) -> str:
    return f"return eye(n, n, 0, np.{chosen_dtype(dtype, float)})"


@stand_in("np.arange")
def arange(start: Kind, stop: Kind = None, step: Kind = 1, dtype: Kind = None) -> str:
    given = [kind for kind in (start, stop, step) if kind != types.none]
    if not all(map(is_number, given)):
        raise refusal("np.arange takes single numbers.")
    wide = dtype_of(*given, types.int64)
    chosen = chosen_dtype(dtype, wide)
    return lines(
        "first, end = 0, start" if stop == types.none else "first, end = start, stop",
        f"count = (np.{wide}(end) - np.{wide}(first)) / step",
        "if not abs(count) < 1e18: raise ValueError('np.arange needs a finite length.')",
        f"out = np.empty(max(int(np.ceil(count)), 0), np.{chosen})",
        # numpy takes the step from the first two items, as they are stored.
        f"origin = np.{chosen}(first)",
        f"rise = np.{chosen}(np.{wide}(first) + step) - origin",
        "for i in range(len(out)): out[i] = origin + i * rise",
        "return out",
    )


@stand_in("np.linspace")
def linspace(start: Kind, stop: Kind, num: Kind = 50, endpoint: Kind = True) -> str:
    if not (is_number(start) and is_number(stop)):
        raise refusal("np.linspace takes single numbers as its ends.")
    dtype = operand_dtype(start, stop, types.float64)
    return lines(
        require("num >= 0", "The number of samples must not be negative."),
        f"out = np.empty({packed(lengths(num, 'num'))}, np.{dtype})",
        f"step = (np.{dtype}(stop) - np.{dtype}(start)) / max(num - 1 if endpoint else num, 1)",
        "for i in range(num): out[i] = start + i * step",
        "if endpoint and num > 1: out[-1] = stop",
        "return out",
    )

"""Stand-ins that reduce an array to a number, as a whole or along an axis."""

from collections.abc import Callable

import numpy as np
from numba import types

from codegen.native.python.arrays.nests import (
    arrayed,
    chosen_dtype,
    dtype_of,
    for_indices,
    ndim_of,
)
from codegen.native.python.arrays.tables import Kind, for_axis, lines, packed, refusal, stand_in


def _reducing(a: Kind, axis: Kind, dtype: np.dtype, formula: Callable[[str], str]) -> str:
    """A body that gives `formula` of the whole array, or of each of its lines along the axis."""
    ndim = ndim_of(a)

    def along(d: int) -> str:
        if ndim == 1:
            return f"return np.{dtype}({formula('source')})"

        def store(index: list[str]) -> str:
            line = ", ".join([*index[:d], ":", *index[d:]])
            return f"result[{packed(index)}] = {formula(f'source[{line}]')}"

        shape = [f"source.shape[{other}]" for other in range(ndim) if other != d]
        making = f"result = np.empty({packed(shape)}, np.{dtype})"
        return lines(making, for_indices(shape, store), "return result")

    whole = f"return np.{dtype}({formula('source')})"
    return lines(
        f"source = {arrayed(a, 'a') if ndim else 'ravel(a)'}",
        whole if axis == types.none else for_axis(axis, ndim, along),
    )


def _result_dtype(name: str, a: Kind) -> np.dtype:
    return np.asarray(getattr(np, name)(np.ones(1, dtype_of(a)))).dtype


def _plain_reduction(name: str, *spellings: str) -> None:
    def write(a: Kind, axis: Kind = None) -> str:
        return _reducing(a, axis, _result_dtype(name, a), lambda line: f"np.{name}({line})")

    write.__name__ = f"reduce_{name}"
    stand_in(f"np.{name}", *spellings)(write)


def _accumulation(name: str) -> None:
    def write(a: Kind, axis: Kind = None, dtype: Kind = None) -> str:
        chosen = chosen_dtype(dtype, _result_dtype(name, a))
        cast = "{}" if dtype == types.none else f"array({{}}, np.{chosen})"
        return _reducing(a, axis, chosen, lambda line: f"np.{name}({cast.format(line)})")

    write.__name__ = f"reduce_{name}"
    stand_in(f"np.{name}", f".{name}")(write)


def _spread(name: str, root: str) -> None:
    def write(a: Kind, axis: Kind = None, ddof: Kind = 0) -> str:
        def formula(line: str) -> str:
            return f"{root}(np.var({line}) * np.divide({line}.size, max({line}.size - ddof, 0)))"

        return _reducing(a, axis, _result_dtype(name, a), formula)

    write.__name__ = f"reduce_{name}"
    stand_in(f"np.{name}", f".{name}")(write)


for _name in ("all", "any", "argmax", "argmin"):
    _plain_reduction(_name, f".{_name}")
_plain_reduction("max", "np.amax", ".max")
_plain_reduction("min", "np.amin", ".min")
_plain_reduction("median")
_plain_reduction("ptp")
for _name in ("sum", "prod", "mean"):
    _accumulation(_name)
_spread("var", "")
_spread("std", "np.sqrt")


@stand_in()
def vector_norm(x: Kind, ord: Kind) -> str:
    """numba's own skips NaN, and reads beyond an array that runs backwards."""
    size = (
        "size = np.float64(abs(item))"
        if dtype_of(x).kind == "c"
        else "size = abs(np.float64(item))"
    )

    def summing(term: str) -> str:
        return f"for item in x.flat: {size}; total += {term}"

    if ord == types.none:
        return lines("total = 0.0", summing("size * size"), "return np.sqrt(total)")
    return lines(
        "total = 0.0",
        "if np.isinf(ord):",
        "    if ord < 0: total = np.inf",
        f"    for item in x.flat: {size}; "
        "total = np.maximum(total, size) if ord > 0 else np.minimum(total, size)",
        "    return total",
        summing("size ** float(ord) if ord else np.float64(size != 0)"),
        "return total ** (1 / ord) if ord else total",
    )


@stand_in("np.linalg.norm")
def norm(x: Kind, ord: Kind = None, axis: Kind = None) -> str:
    dtype = np.linalg.norm(np.ones(1, dtype_of(x))).dtype
    is_matrix = axis == types.none and ndim_of(x) == 2
    is_frobenius = is_matrix and getattr(ord, "literal_value", None) == "fro"
    if ord == types.none or is_frobenius:
        formula = "vector_norm({}, None)"
    elif not isinstance(ord, types.Integer | types.Float):
        raise refusal('A norm\'s ord is a number, or "fro" for a matrix.')
    elif is_matrix:
        inexact = dtype_of(x) if dtype_of(x).kind in "fc" else dtype
        own = f"np.linalg.norm(array(source, np.{inexact}), ord)"
        formula = f"np.nan if np.isnan(source).any() else {own}"
    elif axis == types.none and ndim_of(x) != 1:
        raise refusal("A norm with ord is of a vector or a matrix. Give an axis.")
    else:
        formula = "vector_norm({}, ord)"
    return lines("a = x", _reducing(x, axis, dtype, formula.format))

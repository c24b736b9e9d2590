"""Stand-ins that work item by item, on numbers and on arrays that broadcast."""

import numpy as np
from numba import types

from codegen.native.python.arrays.nests import (
    converted,
    dtype_of,
    for_indices,
    ndim_of,
    operand,
    operand_dtype,
    plain,
)
from codegen.native.python.arrays.tables import Kind, helper, lines, packed, require, stand_in


@helper
def broadcast_length(first: int, second: int) -> int:
    if first != second and first != 1 and second != 1:
        raise ValueError("The shapes of these arrays do not broadcast together.")
    return second if first == 1 else first


def _mapping(
    operands: dict[str, Kind], dtype: np.dtype, formula: str, out: Kind = types.none
) -> str:
    """A body that runs `formula` for each item. It reads `x_item` for `x`, and sets `value`."""
    ndim = max(map(ndim_of, operands.values()))
    steps, spans = [f"n{d} = 1" for d in range(ndim)], {}
    for name, kind in operands.items():
        spans[name] = list(enumerate(range(ndim - ndim_of(kind), ndim)))
        steps.append(f"{name}_all = {operand(kind, name)}")
        steps += [f"n{d} = broadcast_length(n{d}, {name}_all.shape[{i}])" for i, d in spans[name]]

    def compute(index: list[str]) -> str:
        reads = []
        for name, kind in operands.items():
            own = [f"{index[d]} * ({name}_all.shape[{i}] != 1)" for i, d in spans[name]]
            is_indexed = own or isinstance(plain(kind), types.Array)
            reads.append(f"{name}_item = {name}_all" + f"[{packed(own)}]" * bool(is_indexed))
        store = f"result[{packed(index)}] = value" if ndim else f"result = np.{dtype}(value)"
        return lines(*reads, formula, store)

    shape = [f"n{d}" for d in range(ndim)]
    return lines(
        *steps,
        f"result = np.empty({packed(shape)}, np.{dtype})" * bool(ndim),
        for_indices(shape, compute),
        returning(out),
    )


def returning(out: Kind) -> str:
    """Source that returns `result`, by way of an ``out=`` argument if there is one."""
    if out == types.none:
        return "return result"
    fits = require("out.shape == np.shape(result)", "out= does not have the shape of the result.")
    return lines(fits, "fill(out, result)", "return out")


@stand_in("np.clip", ".clip", takes_none=("a_min", "a_max", "min", "max"))
def clip(
    a: Kind,
    a_min: Kind = None,
    a_max: Kind = None,
    out: Kind = None,
    min: Kind = None,
    max: Kind = None,
) -> str:
    given = {"a_min": a_min, "min": min, "a_max": a_max, "max": max}
    bounds = {name: kind for name, kind in given.items() if kind != types.none}
    dtype = operand_dtype(types.Array(getattr(types, dtype_of(a).name), 1, "C"), *bounds.values())
    steps = [f"value = np.{dtype}(a_item)"]
    for name, kind in bounds.items():
        bound, beyond = f"{name}_item", "<" if name.endswith("min") else ">"
        exists = ""
        if isinstance(kind, types.Optional):
            exists, bound = f"{bound} is not None and ", f"present({bound})"
        steps.append(
            f"if {exists}(value {beyond} {bound} or np.isnan(np.{dtype_of(kind)}({bound}))): "
            f"value = np.{dtype}({converted(kind, bound, dtype)})"
        )
    return _mapping({"a": a, **bounds}, dtype, lines(*steps), out)


@stand_in("np.where")
def where(condition: Kind, x: Kind = None, y: Kind = None) -> str:
    if x == y == types.none:
        return f"return np.nonzero({operand(condition, 'condition')})"
    dtype = operand_dtype(x, y)
    formula = f"value = np.{dtype}(x_item) if condition_item else np.{dtype}(y_item)"
    return _mapping({"condition": condition, "x": x, "y": y}, dtype, formula)


def _binary(x1: Kind, x2: Kind, out: Kind, otherwise: str, for_integers: str) -> str:
    dtype = np.dtype(np.int8) if dtype_of(x1, x2).kind == "b" else operand_dtype(x1, x2)
    formula = lines(
        f"x = np.{dtype}({converted(x1, 'x1_item', dtype)})",
        f"y = np.{dtype}({converted(x2, 'x2_item', dtype)})",
        for_integers if dtype.kind in "iu" else otherwise,
    )
    return _mapping({"x1": x1, "x2": x2}, dtype, formula, out)


@stand_in("np.fmod")
def fmod(x1: Kind, x2: Kind, out: Kind = None) -> str:
    # numba takes negative integers for unsigned ones.
    exact = lines("value = np.remainder(x, y)", "if value and (x < 0) != (y < 0): value -= y")
    return _binary(x1, x2, out, "value = np.fmod(x, y)", exact)


@stand_in("np.floor_divide")
def floor_divide(x1: Kind, x2: Kind, out: Kind = None) -> str:
    # numba floors the rounded quotient, by which 1.0 // 0.1 is 10.
    exact = lines(
        "rest, value = np.fmod(x, y), np.divide(x, y)",
        "if y != 0:",
        "    near = np.divide(x - rest, y)",
        "    if rest != 0 and (y < 0) != (rest < 0): near -= np.float32(1)",
        "    value = np.floor(near) if near != 0 else np.copysign(np.float32(0), value)",
        "    if near - value > 0.5: value += np.float32(1)",
    )
    return _binary(x1, x2, out, exact, "value = np.floor_divide(x, y)")


@stand_in("np.divmod")
def quotient_and_remainder(x1: Kind, x2: Kind) -> str:
    return "return floor_divide(x1, x2), np.remainder(x1, x2)"


@stand_in("np.power", "np.pow")
def power(x1: Kind, x2: Kind, out: Kind = None) -> str:
    message = "An integer cannot be raised to a negative integer power. Make one of them a float."
    # numba goes by way of floats, which loses the last digits.
    exact = lines(
        require("y >= 0", message),
        "value, factor, rest = np.uint64(1), np.uint64(x), np.uint64(y)",
        "while rest:",
        "    if rest & np.uint64(1): value *= factor",
        "    factor, rest = factor * factor, rest >> np.uint64(1)",
    )
    return _binary(x1, x2, out, "value = np.power(x, y)", exact)


@stand_in("np.left_shift")
def left_shift(x1: Kind, x2: Kind, out: Kind = None) -> str:
    # The processor would take the count modulo 64.
    formula = "value = x << y if 0 <= y < 64 else x << 63 << 1"
    return _binary(x1, x2, out, formula, formula)


@stand_in("np.right_shift")
def right_shift(x1: Kind, x2: Kind, out: Kind = None) -> str:
    formula = "value = x >> y if 0 <= y < 64 else x >> 63 >> 1"
    return _binary(x1, x2, out, formula, formula)


@stand_in("np.polyval")
def polyval(p: Kind, x: Kind) -> str:
    dtype = dtype_of(p, x)
    formula = lines(
        f"value = np.{dtype}(0)",
        f"for c in coefficients: value = np.{dtype}(value * x_item + c)",
    )
    return lines(f"coefficients = {operand(p, 'p')}", _mapping({"x": x}, dtype, formula))


@stand_in("np.round", "np.around", ".round")
def rounded(a: Kind, decimals: Kind = 0, out: Kind = None) -> str:
    dtype = dtype_of(a)
    if dtype.kind == "f":
        # numpy scales in the array's own precision, which decides the cases near a half.
        formula = lines(
            f"scale = np.{dtype}(10.0 ** abs(decimals))",
            "if decimals >= 0: value = np.rint(a_item * scale) / scale",
            "else: value = np.rint(a_item / scale) * scale",
        )
    else:
        formula = "value = np.round(a_item, decimals)"
    return _mapping({"a": a}, dtype, formula, out)

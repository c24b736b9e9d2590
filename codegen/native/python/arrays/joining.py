"""Stand-ins that join numbers and arrays into one array."""

import functools
from collections.abc import Callable

import numpy as np
from numba import types

from codegen.native.python.arrays.nests import (
    SEQUENCES,
    arrayed,
    chosen_dtype,
    copying,
    dtype_of,
    for_items,
    items,
    ndim_of,
    operand_dtype,
    shape_of,
)
from codegen.native.python.arrays.tables import (
    Kind,
    for_axis,
    lines,
    packed,
    refusal,
    require,
    stand_in,
)

# Given a part's shape or index and what stands for a new axis, it gives those in the result.
Padding = Callable[[list[str], str], list[str]]

_MISFIT = "The arrays to be joined must have the same lengths along the other axes."


def _leading(ndim: int) -> Padding:
    return lambda axes, new: [new] * (ndim - len(axes)) + axes


def _as_column(axes: list[str], new: str) -> list[str]:
    return axes + [new] * (2 - len(axes))


def _inserted(axis: int) -> Padding:
    return lambda axes, new: [*axes[:axis], new, *axes[axis:]]


def _joined_ndim(parts: Kind, pad: Padding) -> int:
    ndims = {len(pad(shape_of(part), "")) for part in items(parts)}
    if len(ndims) != 1 or 0 in ndims:
        raise refusal(
            "The arrays to be joined must have one number of dimensions, and at least one. "
            "np.hstack takes numbers among vectors, and np.vstack vectors among matrices."
        )
    return ndims.pop()


def _joining(parts: Kind, path: str, pad: Padding, axis: int, dtype: np.dtype) -> str:
    """A body that measures the parts, and then copies them one after another along the axis."""
    ndim = _joined_ndim(parts, pad)
    axis %= ndim
    lengths = [f"n{d}" for d in range(ndim)]

    def measure(part: Kind, path: str, position: str) -> str:
        steps = []
        for d, length in enumerate(pad(shape_of(part, path), "1")):
            if d == axis:
                steps.append(f"n{d} += {length}")
            elif position == "0":
                steps.append(f"n{d} = {length}")
            else:
                steps.append(f"if {position} == 0: n{d} = {length}" * (not position.isdigit()))
                steps.append(require(f"n{d} == {length}", _MISFIT))
        return lines(*steps)

    def target(index: list[str]) -> str:
        index = [f"at + {i}" if d == axis else i for d, i in enumerate(pad(index, "0"))]
        return f"out[{packed(index)}]"

    def copy(part: Kind, path: str, _: str) -> str:
        length = pad(shape_of(part, path), "1")[axis]
        return lines(copying(part, path, dtype, target), f"at += {length}")

    return lines(
        require(f"len({path})", "There must be at least one array to join."),
        f"at = {' = '.join(lengths)} = 0",
        for_items(parts, path, "k", measure),
        f"out = np.empty({packed(lengths)}, np.{dtype})",
        for_items(parts, path, "k", copy),
        "return out",
    )


def _listed(item: str, path: str) -> str:
    """Source for ``listed = [item for part in path]``, since routines have no comprehensions."""
    return lines("listed = []", f"for part in {path}: listed.append({item})")


def _flattened(kind: Kind, path: str) -> str:
    return path if ndim_of(kind) < 2 else f"flatten({arrayed(kind, path)})"


@stand_in("np.concatenate")
def concatenate(arrays: Kind, axis: Kind = 0, dtype: Kind = None) -> str:
    chosen = chosen_dtype(dtype, dtype_of(arrays))
    if axis == types.none:
        if isinstance(arrays, types.BaseTuple):
            parts = packed([_flattened(part, f"arrays[{i}]") for i, part in enumerate(arrays)])
            return f"return hstack({parts}, np.{chosen})"
        parts = _listed(_flattened(items(arrays)[0], "part"), "arrays")
        return lines(parts, f"return hstack(listed, np.{chosen})")
    ndim = _joined_ndim(arrays, _leading(0))
    return for_axis(axis, ndim, lambda d: _joining(arrays, "arrays", _leading(0), d, chosen))


@stand_in("np.append")
def append(arr: Kind, values: Kind, axis: Kind = None) -> str:
    if axis == types.none:
        return f"return hstack(({_flattened(arr, 'arr')}, {_flattened(values, 'values')}))"
    return "return concatenate((arr, values), axis)"


@stand_in("np.hstack")
def hstack(tup: Kind, dtype: Kind = None) -> str:
    axis = int(_joined_ndim(tup, _leading(1)) > 1)
    return _joining(tup, "tup", _leading(1), axis, chosen_dtype(dtype, dtype_of(tup)))


@stand_in("np.vstack")
def vstack(tup: Kind, dtype: Kind = None) -> str:
    return _joining(tup, "tup", _leading(2), 0, chosen_dtype(dtype, dtype_of(tup)))


@stand_in("np.column_stack")
def column_stack(tup: Kind) -> str:
    return _joining(tup, "tup", _as_column, 1, dtype_of(tup))


@stand_in("np.stack")
def stack(arrays: Kind, axis: Kind = 0, dtype: Kind = None) -> str:
    chosen, ndim = chosen_dtype(dtype, dtype_of(arrays)), _joined_ndim(arrays, _inserted(0))
    return for_axis(axis, ndim, lambda d: _joining(arrays, "arrays", _inserted(d), d, chosen))


def _subscript_dtype(parts: Kind) -> np.dtype:
    if any(isinstance(p, types.SliceType | types.UnicodeType | types.StringLiteral) for p in parts):
        raise refusal("np.r_ and np.c_ take only numbers and arrays. For a range, use np.arange.")
    return operand_dtype(*parts)


@stand_in("np.r_")
def by_rows(parts: Kind) -> str:
    return _joining(parts, "parts", _leading(1), 0, _subscript_dtype(parts))


@stand_in("np.c_")
def by_columns(parts: Kind) -> str:
    dtype = _subscript_dtype(parts)
    return _joining(parts, "parts", _as_column, -1, dtype)


def _block_sizes(kind: Kind) -> tuple[int, int]:
    """How deep the lists go, and the most dimensions of any block."""
    if not isinstance(kind, SEQUENCES):
        return 0, ndim_of(kind)
    sizes = [_block_sizes(item) for item in items(kind)]
    if len({depth for depth, _ in sizes}) != 1:
        raise refusal("np.block needs each row in a list of its own, and no list empty.")
    return sizes[0][0] + 1, max(ndim for _, ndim in sizes)


@functools.cache
def _block_joiner(ndim: int, depth: int) -> str:
    """The name of a stand-in that joins the blocks of one list."""

    def join(parts: Kind) -> str:
        return _joining(parts, "parts", _leading(ndim), -depth, dtype_of(parts))

    join.__name__ = f"join_{ndim}_{depth}"
    stand_in()(join)
    return join.__name__


@functools.cache
def _row_lister(ndim: int) -> str:
    """The name of a stand-in that joins each row of a list, and gives the list of those."""

    def rows_of(rows: Kind) -> str:
        return lines(_listed(_joined_blocks(rows.dtype, "part", ndim), "rows"), "return listed")

    rows_of.__name__ = f"rows_of_{ndim}"
    stand_in()(rows_of)
    return rows_of.__name__


def _joined_blocks(kind: Kind, path: str, ndim: int) -> str:
    depth, _ = _block_sizes(kind)
    if depth == 0:
        return f"array({path})"
    if depth == 1:
        parts = path
    elif isinstance(kind, types.BaseTuple):
        parts = packed([_joined_blocks(row, f"{path}[{i}]", ndim) for i, row in enumerate(kind)])
    else:
        parts = f"{_row_lister(ndim)}({path})"
    return f"{_block_joiner(ndim, depth)}({parts})"


@stand_in("np.block")
def block(arrays: Kind) -> str:
    return f"return {_joined_blocks(arrays, 'arrays', max(_block_sizes(arrays)))}"

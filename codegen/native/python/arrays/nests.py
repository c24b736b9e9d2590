"""Shapes and dtypes of nests: numbers, arrays, and tuples and lists of nests.

A `path` is the source of an expression for the nest, such as ``rows[1][0]``.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype

from codegen.native.python.arrays.tables import (
    Kind,
    helper,
    indented,
    lines,
    packed,
    refusal,
    require,
)

LISTS = (types.List, types.ListType)
SEQUENCES = (types.BaseTuple, *LISTS)
NUMBERS = (types.Number, types.Boolean)

_RAGGED = "The rows of an array must all have one shape."
_LONGEST_UNROLLED = 8
# Python's numbers have these types. Unlike numpy's, they do not widen an array's dtype.
_PYTHON_NUMBERS = {types.int64: 0, types.float64: 0.0, types.complex128: 0j}


def plain(kind: Kind) -> Kind:
    """The type, apart from being a constant or perhaps None."""
    return types.unliteral(kind.type if isinstance(kind, types.Optional) else kind)


def is_number(kind: Kind) -> bool:
    return isinstance(plain(kind), NUMBERS)


def items(kind: Kind) -> list[Kind]:
    """The types that come of iterating."""
    kind = plain(kind)
    if isinstance(kind, types.BaseTuple):
        return list(kind)
    if isinstance(kind, LISTS):
        return [kind.dtype]
    if isinstance(kind, types.Array) and kind.ndim:
        return [kind.copy(ndim=kind.ndim - 1) if kind.ndim > 1 else kind.dtype]
    raise refusal(f"A list or an array of numbers is needed here, not {kind}.")


def _leaves(kind: Kind) -> Iterator[Kind]:
    kind = plain(kind)
    if isinstance(kind, (*NUMBERS, types.Array)):
        yield kind
    elif kind == types.Tuple(()):
        yield types.float64
    else:
        for item in items(kind):
            yield from _leaves(item)


def dtype_of(*kinds: Kind) -> np.dtype:
    """The dtype of an array that is made of all these."""
    leaves = {leaf for kind in kinds for leaf in _leaves(kind)}
    return np.result_type(*(as_dtype(getattr(leaf, "dtype", leaf)) for leaf in leaves))


def operand_dtype(*kinds: Kind) -> np.dtype:
    """The dtype of a result in which Python's numbers adapt to the other operands."""
    operands: list[Any] = [_PYTHON_NUMBERS.get(plain(kind), dtype_of(kind)) for kind in kinds]
    return np.result_type(*operands)


def chosen_dtype(dtype: Kind, default: Any) -> np.dtype:
    """What a ``dtype=`` argument stands for."""
    if dtype == types.none:
        return np.dtype(default)
    if isinstance(dtype, types.DTypeSpec):
        return as_dtype(dtype.dtype)
    if isinstance(dtype, types.StringLiteral):
        return np.dtype(dtype.literal_value)
    if isinstance(dtype, types.Function) and dtype.typing_key in (bool, int, float, complex):
        return np.dtype(dtype.typing_key)
    raise refusal("A dtype must be known when the code is compiled. Write one like np.float64.")


def shape_of(kind: Kind, path: str = "") -> list[str]:
    """Source for the length along each axis."""
    kind = plain(kind)
    if isinstance(kind, NUMBERS):
        return []
    if isinstance(kind, types.Array):
        return [f"{path}.shape[{d}]" for d in range(kind.ndim)]
    inner = [length for item in items(kind)[:1] for length in shape_of(item, f"{path}[0]")]
    if isinstance(kind, types.BaseTuple):
        return [str(len(kind)), *inner]
    return [f"len({path})", *(f"({length} if len({path}) else 0)" for length in inner)]


def ndim_of(kind: Kind) -> int:
    return len(shape_of(kind))


def arrayed(kind: Kind, path: str, dtype: np.dtype | None = None) -> str:
    """Source for a nest as an array. It is not copied if it is such an array already."""
    dtype = dtype or dtype_of(kind)
    is_ready = isinstance(plain(kind), types.Array) and dtype_of(kind) == dtype
    return path if is_ready else f"array({path}, np.{dtype})"


def operand(kind: Kind, path: str) -> str:
    """Source for a nest as a number or an array."""
    return arrayed(kind, path) if isinstance(plain(kind), SEQUENCES) else path


def for_items(kind: Kind, path: str, counter: str, write: Callable[[Kind, str, str], str]) -> str:
    """Run what `write` gives for the type, the path and the position of each item."""
    kind = plain(kind)
    is_long = isinstance(kind, types.UniTuple) and len(kind) > _LONGEST_UNROLLED
    if isinstance(kind, types.BaseTuple) and not is_long:
        return lines(*(write(item, f"{path}[{i}]", str(i)) for i, item in enumerate(kind)))
    body = write(items(kind)[0], f"{path}[{counter}]", counter)
    return f"for {counter} in range(len({path})):\n{indented(body)}"


def for_indices(shape: list[str], write: Callable[[list[str]], str]) -> str:
    """Run what `write` gives for each index into this shape, in row order."""
    index = [f"j{d}" for d in range(len(shape))]
    body = write(index)
    for counter, length in reversed(list(zip(index, shape, strict=True))):
        body = f"for {counter} in range({length}):\n{indented(body)}"
    return body


def copying(kind: Kind, path: str, dtype: np.dtype, target: Callable[[list[str]], str]) -> str:
    """Store each number of a nest in what `target` gives for its index."""

    def copy(kind: Kind, path: str, shape: list[str], index: list[str]) -> str:
        own = shape_of(kind, path)
        if len(own) != len(shape):
            raise refusal(f"{_RAGGED} To join numbers and arrays end to end, use np.hstack.")
        if is_number(kind):
            return f"{target(index)} = {converted(kind, path, dtype)}"
        checks = [
            require(f"{found} == {wanted}", _RAGGED)
            for found, wanted in zip(own, shape, strict=True)
            if found != wanted
        ]
        if isinstance(plain(kind), types.Array):

            def store(inner: list[str]) -> str:
                value = converted(kind, f"{path}[{packed(inner)}]", dtype)
                return f"{target(index + inner)} = {value}"

            return lines(*checks, for_indices(own, store))

        def copy_item(item: Kind, path: str, position: str) -> str:
            return copy(item, path, shape[1:], [*index, position])

        return lines(*checks, for_items(kind, path, f"i{len(index)}", copy_item))

    return copy(kind, path, shape_of(kind, path), [])


def converted(kind: Kind, value: str, dtype: np.dtype) -> str:
    """Source for a number as it is stored in this dtype. `kind` is its type, or its array's.

    numpy refuses a number that does not fit, but wraps the items of an array round, and also its
    own integers when they go into an unsigned dtype.
    """
    source = dtype_of(kind)
    if dtype.kind not in "iu" or np.can_cast(source, dtype):
        return value
    limits = np.iinfo(dtype)
    if source.kind == "f":
        if is_number(kind) or dtype == np.uint64:
            return f"fitting_float({value}, {limits.min - 1.0}, {limits.max + 1.0})"
        wide = np.iinfo(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
        return f"np.int64(fitting_float({value}, {wide.min - 1.0}, {wide.max + 1.0}))"
    if is_number(kind) and (dtype.kind == "i" or source == np.int64):
        own = np.iinfo(source)
        low, high = max(limits.min, own.min), min(limits.max, own.max)
        return f"fitting_integer({value}, np.{source}({low}), np.{source}({high}))"
    return value


@helper
def fitting_float(value: float, below: float, above: float) -> float:
    if value != value:
        raise ValueError("NaN cannot be stored in an array of integers.")
    if not below < value < above:
        raise OverflowError("The number does not fit in this array's type of integer.")
    return value


@helper
def fitting_integer(value: int, low: int, high: int) -> int:
    if not low <= value <= high:
        raise OverflowError("The number does not fit in this array's type of integer.")
    return value

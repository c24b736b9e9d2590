"""Stand-ins that read and write the items of an array, with numpy's checks."""

import operator
from typing import Any

import numpy as np
from numba import types

from codegen.native.backend.frontend import match_call
from codegen.native.memory import extent
from codegen.native.python.arrays.nests import (
    arrayed,
    converted,
    dtype_of,
    for_indices,
    is_number,
    ndim_of,
    operand,
    plain,
    shape_of,
)
from codegen.native.python.arrays.tables import (
    METHODS,
    Kind,
    for_axis,
    helper,
    inlined,
    lines,
    packed,
    refusal,
    require,
    stand_in,
)

_BASIC = (types.Integer, types.IntEnumMember, types.SliceType, types.EllipsisType, types.NoneType)


def _parts(index: Kind) -> list[tuple[Kind, str]]:
    if isinstance(index, types.BaseTuple):
        return [(part, f"index[{i}]") for i, part in enumerate(index)]
    return [(index, "index")]


def _is_basic(a: Kind, index: Kind) -> bool:
    """Whether numba checks this index by itself."""
    is_numeric = is_number(a.dtype)
    return not is_numeric or all(isinstance(plain(part), _BASIC) for part, _ in _parts(index))


def _checked_index(a: Kind, index: Kind) -> tuple[str, str]:
    """Source that checks an index, and source for the same index without masks or lists."""
    parts = _parts(index)

    def axes_taken(part: Kind) -> int:
        if isinstance(plain(part), _BASIC):
            return int(part not in (types.none, types.ellipsis))
        if is_number(part) or dtype_of(part).kind not in "biu":
            raise refusal(
                "An index must be an integer, or an array of them or of bools. Use int()."
            )
        return ndim_of(part) if dtype_of(part).kind == "b" else 1

    spare = a.ndim - sum(axes_taken(part) for part, _ in parts)
    if spare < 0:
        raise refusal(f"There are too many indices for an array of {a.ndim} dimensions.")
    steps, result, axis = [], [], 0
    for i, (part, path) in enumerate(parts):
        if isinstance(plain(part), _BASIC):
            result.append(path)
        elif dtype_of(part).kind == "b":
            fits = f"mask{i}.shape == a.shape[{axis}:{axis + ndim_of(part)}]"
            steps += [
                f"mask{i} = {arrayed(part, path)}",
                require(fits, "The mask does not have the shape of the array.", "IndexError"),
                f"chosen{i} = np.nonzero(mask{i})",
            ]
            result += [f"chosen{i}[{d}]" for d in range(ndim_of(part))]
        else:
            # A copy, because an assignment may change the indices themselves.
            result.append(f"array({path}, np.int64)")
        axis += spare if part == types.ellipsis else axes_taken(part)
    return lines(*steps), result[0] if len(result) == 1 else packed(result)


def _storable(a: Kind, value: Kind) -> str:
    if not a.mutable:
        raise refusal("This array is read-only. Change a copy of it, made with .copy().")
    if is_number(value):
        return converted(value, "value", dtype_of(a))
    return arrayed(value, "value", dtype_of(a))


@stand_in()
def checked_get(a: Kind, index: Kind) -> str:
    checks, checked = _checked_index(a, index)
    return lines(checks, f"return a[{checked}]")


@stand_in()
def checked_set(a: Kind, index: Kind, value: Kind) -> str:
    checks, checked = _checked_index(a, index)
    parts = [plain(part) for part, _ in _parts(index)]
    is_item = len(parts) == a.ndim and all(isinstance(part, types.Integer) for part in parts)
    if is_item and ndim_of(value):
        raise refusal("One item of an array cannot hold an array. Take its number with .item().")
    integers = sum(isinstance(part, types.Integer | types.IntEnumMember) for part in parts)
    if is_number(a.dtype) and _is_basic(a, index) and integers < a.ndim and ndim_of(value):
        return lines(
            f"target, source = a[index], {_storable(a, value)}",
            "if may_overlap(target, source): copy_into(target, array(source))",
            "else: copy_into(target, source)",
        )
    return lines(checks, f"a[{checked}] = {_storable(a, value)}")


@stand_in()
def copy_into(target: Kind, source: Kind) -> str:
    """numba's own takes seconds to compile, for the words of its error."""
    axes = list(enumerate(range(target.ndim - source.ndim, target.ndim)))
    fits = [
        f"(source.shape[{i}] == 1" + f" or source.shape[{i}] == target.shape[{d}]" * (d >= 0) + ")"
        for i, d in axes
    ]

    def copy(index: list[str]) -> str:
        own = [f"{index[d]} * (source.shape[{i}] != 1)" if d >= 0 else "0" for i, d in axes]
        return f"target[{packed(index)}] = source[{packed(own)}]"

    return lines(
        require(" and ".join(fits), "The value does not have the shape of this part of the array."),
        for_indices(shape_of(target, "target"), copy),
    )


@helper
def may_overlap(a: np.ndarray, b: np.ndarray) -> bool:
    (a_low, a_high), (b_low, b_high) = extent(a), extent(b)
    return a_low < b_high and b_low < a_high


# Plain indexing, which is everywhere, compiles no function.
@inlined
def getitem(a: Kind, index: Kind) -> Any:
    index = types.unliteral(index)
    return match_call(operator.getitem if _is_basic(a, index) else checked_get, (a, index))


@inlined
def setitem(a: Kind, index: Kind, value: Kind) -> Any:
    index, value = types.unliteral(index), types.unliteral(value)
    is_plain = not is_number(a.dtype) or (
        _is_basic(a, index) and is_number(value) and _storable(a, value) == "value"
    )
    return match_call(operator.setitem if is_plain else checked_set, (a, index, value))


METHODS.update(getitem=getitem, setitem=setitem)


@stand_in(".fill")
def fill(a: Kind, value: Kind) -> str:
    if not is_number(value):
        return "setitem(a, ..., value)"
    return lines(
        f"stored = {_storable(a, value)}",
        for_indices(shape_of(a, "a"), lambda index: f"a[{packed(index)}] = stored"),
    )


@helper
def position(index: int, length: int) -> int:
    """An index as counted from the start."""
    if not -length <= index < length:
        raise IndexError("index is out of bounds")
    return np.int64(index) + length if index < 0 else np.int64(index)  # type: ignore[return-value]


def _unravelled(a: Kind, index: Kind) -> tuple[str, str]:
    """Source that checks a flat index, and source for the index along each axis."""
    if not isinstance(plain(index), types.Integer):
        raise refusal("A flat index must be one integer. For more, index a.ravel().")
    steps = [f"rest, j{d} = divmod(rest, a.shape[{d}])" for d in range(a.ndim - 1, 0, -1)]
    along = ["rest", *(f"j{d}" for d in range(1, a.ndim))][: a.ndim]
    return lines("rest = position(index, a.size)", *steps), packed(along)


@stand_in(".flat_get")
def flat_get(a: Kind, index: Kind) -> str:
    steps, along = _unravelled(a, index)
    return lines(steps, f"return a[{along}]")


@stand_in(".flat_set")
def flat_set(a: Kind, index: Kind, value: Kind) -> str:
    steps, along = _unravelled(a, index)
    return lines(steps, f"setitem(a, {along}, value)")


@stand_in(".item")
def item(a: Kind, *index: Kind) -> str:
    wide = {"b": "bool", "f": "float64", "c": "complex128"}.get(dtype_of(a).kind, "int64")
    widen = "" if dtype_of(a) == np.uint64 else f"np.{wide}"
    if not index:
        only = require("a.size == 1", "Without an index, .item() needs an array of one number.")
        return lines(only, f"return {widen}(flat_get(a, 0))")
    if len(index) > 1:
        return f"return {widen}(a[index])"
    return f"return {widen}({'flat_get' if is_number(index[0]) else 'getitem'}(a, index[0]))"


@stand_in("np.take", ".take")
def take(a: Kind, indices: Kind, axis: Kind = None) -> str:
    chosen = "indices" if is_number(indices) else arrayed(indices, "indices", np.dtype(np.int64))
    if dtype_of(indices).kind == "f":
        raise refusal("np.take needs integers as indices. Use int() or .astype(int).")
    if axis == types.none:
        return f"return ravel(a)[{chosen}]"
    copy = ".copy()" * (ndim_of(a) + ndim_of(indices) > 1)
    source = arrayed(a, "a")
    return for_axis(axis, ndim_of(a), lambda d: f"return {source}[{':, ' * d}{chosen}]{copy}")


@stand_in("np.put", ".put")
def put(a: Kind, ind: Kind, v: Kind) -> str:
    return lines(
        f"places, values = flatten(ind), flatten(array(v, np.{dtype_of(a)}))",
        "for i in range(len(places) if len(values) else 0):",
        "    flat_set(a, places[i], values[i % len(values)])",
    )


@stand_in("np.take_along_axis")
def take_along_axis(arr: Kind, indices: Kind, axis: Kind = -1) -> str:
    if axis == types.none:
        return "return take(arr, indices)"

    def along(d: int) -> str:
        return lines(
            "checked = array(indices)",
            "flat = checked.ravel()",
            f"for i in range(len(flat)): flat[i] = position(flat[i], arr.shape[{d}])",
            f"return np.take_along_axis(arr, checked, {d})",
        )

    return for_axis(axis, ndim_of(arr), along)


@stand_in("np.delete")
def delete(arr: Kind, obj: Kind, axis: Kind = None) -> str:
    def along(source: str, d: int) -> str:
        return lines(
            f"source = {source}",
            f"kept = ones(source.shape[{d}], np.bool)",
            f"setitem(kept, {operand(obj, 'obj')}, False)",
            f"return source[{':, ' * d}kept]",
        )

    if axis == types.none:
        return along("ravel(arr)", 0)
    return for_axis(axis, ndim_of(arr), lambda d: along(arrayed(arr, "arr"), d))

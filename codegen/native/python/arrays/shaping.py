"""Stand-ins that rearrange an array. Each gives a view where numpy does."""

from typing import Any

from numba import types

from codegen.native.python.arrays.creating import lengths
from codegen.native.python.arrays.nests import (
    arrayed,
    dtype_of,
    for_indices,
    ndim_of,
    shape_of,
)
from codegen.native.python.arrays.tables import (
    Kind,
    for_axis,
    helper,
    lines,
    packed,
    refusal,
    stand_in,
)


@stand_in(".flatten")
def flatten(a: Kind) -> str:
    return "return array(a).ravel()"


@stand_in("np.ravel", ".ravel")
def ravel(a: Kind) -> str:
    # numba would copy whatever it cannot tell to be contiguous when it compiles.
    return f"return np.ascontiguousarray({arrayed(a, 'a')}).ravel()"


@helper
def byte_offset(a: Any, flat: int) -> int:
    offset = 0
    for d in range(a.ndim - 1, -1, -1):
        flat, along = divmod(flat, a.shape[d])
        offset += along * a.strides[d]
    return offset


@stand_in("np.reshape")
def reshape(a: Kind, shape: Kind) -> str:
    new = lengths(shape)
    if not isinstance(a, types.Array) or a.layout == "C":
        return f"return {arrayed(a, 'a')}.reshape({packed(new)})"
    axes = range(len(new))

    def compare(index: list[str]) -> str:
        offset = " + ".join(["0", *(f"{j} * strides[{d}]" for d, j in enumerate(index))])
        return lines(f"if byte_offset(a, flat) != {offset}: return copy", "flat += 1")

    # The result is a view if even strides lead to every item.
    strides = [f"byte_offset(a, copy.strides[{d}] // a.itemsize)" for d in axes]
    return lines(
        f"copy = array(a).reshape({packed(new)})",
        "if a.size == 0: return copy",
        f"flat, strides = 0, {packed(strides)}",
        for_indices([f"copy.shape[{d}]" for d in axes], compare),
        "return np.lib.stride_tricks.as_strided(a, copy.shape, strides)",
    )


@stand_in(".reshape")
def reshape_method(a: Kind, *shape: Kind) -> str:
    return f"return reshape(a, {'shape[0]' if len(shape) == 1 else 'shape'})"


@stand_in("np.roll")
def roll(a: Kind, shift: Kind, axis: Kind = None) -> str:
    if not isinstance(shift, types.Integer | types.Boolean):
        raise refusal("np.roll needs one integer as its shift. Roll one axis at a time.")
    if axis == types.none and ndim_of(a) != 1:
        return f"return roll(ravel(a), shift).reshape({packed(shape_of(a, 'a'))})"

    def along(d: int) -> str:
        def move(index: list[str]) -> str:
            moved = [
                *index[:d],
                f"({index[d]} + np.int64(shift)) % out.shape[{d}]",
                *index[d + 1 :],
            ]
            return f"out[{packed(moved)}] = source[{packed(index)}]"

        return lines(
            f"source = {arrayed(a, 'a')}",
            f"out = np.empty(source.shape, np.{dtype_of(a)})",
            for_indices(shape_of(a, "a"), move),
            "return out",
        )

    return along(0) if axis == types.none else for_axis(axis, ndim_of(a), along)

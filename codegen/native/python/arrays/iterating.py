"""`np.nditer`, which goes through arrays in the order of their memory, and numba's does not."""

import numpy as np
from numba import types

from codegen.native.python.arrays.nests import ndim_of
from codegen.native.python.arrays.tables import Kind, helper, lines, packed, refusal, stand_in


@helper
def axes_by_stride(strides: np.ndarray) -> np.ndarray:
    """The fastest first. `strides` has a row for each array. In doubt, C's order wins."""
    axes = np.arange(strides.shape[1] - 1, -1, -1)
    for last in range(1, len(axes)):
        axis, place = axes[last], last
        for earlier in range(last - 1, -1, -1):
            is_faster = is_slower = False
            for row in strides:
                own, other = abs(row[axis]), abs(row[axes[earlier]])
                is_faster |= 0 < own < other
                is_slower |= 0 < other <= own
            if is_slower:
                break
            place = earlier if is_faster else place
        for k in range(last, place, -1):
            axes[k] = axes[k - 1]
        axes[place] = axis
    return axes


@helper
def places_in_memory(shape: tuple[int, ...], strides: np.ndarray) -> np.ndarray:
    """A row of indices for each element."""
    size = 1
    for length in shape:
        size *= length
    if not size:
        raise ValueError("np.nditer is given an array with no elements")
    places, turn = np.empty((size, len(shape)), np.int64), 1
    for axis in axes_by_stride(strides):
        rises = falls = False
        for row in strides:
            rises, falls = rises or row[axis] > 0, falls or row[axis] < 0
        for k in range(size):
            index = k // turn % shape[axis]
            places[k, axis] = shape[axis] - 1 - index if falls and not rises else index
        turn *= shape[axis]
    return places


@stand_in("np.nditer")
def nditer(op: Kind) -> str:
    is_several = isinstance(op, types.BaseTuple)
    kinds = list(op) if is_several else [op]
    if not all(isinstance(kind, types.Array | types.Number | types.Boolean) for kind in kinds):
        raise refusal("np.nditer takes an array, or a tuple of arrays.")
    ndim = max(1, *map(ndim_of, kinds))
    steps, strides, items = [f"n{d} = 1" for d in range(ndim)], [], []
    for k, kind in enumerate(kinds):
        span = list(enumerate(range(ndim - ndim_of(kind), ndim)))
        steps.append(f"a{k} = np.asarray({f'op[{k}]' if is_several else 'op'})")
        steps += [f"n{d} = broadcast_length(n{d}, a{k}.shape[{i}])" for i, d in span]
        strides += [
            f"strides[{k}, {d}] = a{k}.strides[{i}] * (a{k}.shape[{i}] != 1)" for i, d in span
        ]
        corner = packed([f"slice(places[turn, {d}] % a{k}.shape[{i}], None)" for i, d in span])
        # A view with no axes, which shows what the loop writes before it comes there.
        items.append(
            f"np.lib.stride_tricks.as_strided(a{k}[{corner}], (), ())" if span else f"a{k}"
        )
    return lines(
        *steps,
        f"strides = np.zeros(({len(kinds)}, {ndim}), np.int64)",
        *strides,
        f"places, found = places_in_memory({packed([f'n{d}' for d in range(ndim)])}, strides), []",
        "for turn in range(len(places)):",
        f"    found.append({packed(items) if items[1:] else items[0]})",
        "return found",
    )

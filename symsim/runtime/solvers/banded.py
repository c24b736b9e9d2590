"""Linear systems in band storage, a different one in each lane. A dense matrix is a wide band.

Rows are exchanged in pairs, under a mask, so that every lane runs the same instructions.
"""

from codegen.native.lanes import any_lane, where
from codegen.native.memory import Rows
from codegen.native.routine import compiled


@compiled
def position(row: int, column: int, below: int, above: int) -> int:
    """Where an element is stored. Exchanges can fill `below` more diagonals above."""
    return row * (2 * below + above + 1) + column - row + below


@compiled
def factorise(matrix: Rows, swaps: Rows, n: int, below: int, above: int) -> None:
    for k in range(n):
        pivot = position(k, k, below, above)
        reach = min(n - k, below + above + 1)
        for offset in range(1, min(n - k, below + 1)):
            entry = position(k + offset, k, below, above)
            swap = abs(matrix[entry]) > abs(matrix[pivot])
            swaps[k * below + offset - 1] = where(swap, 1.0, 0.0)
            if any_lane(swap):
                for j in range(reach):
                    upper, lower = matrix[pivot + j], matrix[entry + j]
                    matrix[pivot + j] = where(swap, lower, upper)
                    matrix[entry + j] = where(swap, upper, lower)
            factor = where(matrix[entry] == 0.0, 0.0, matrix[entry] / matrix[pivot])
            matrix[entry] = factor
            if any_lane(factor != 0.0):
                for j in range(1, reach):
                    matrix[entry + j] -= factor * matrix[pivot + j]
        matrix[pivot] = 1.0 / matrix[pivot]


@compiled
def substitute(matrix: Rows, swaps: Rows, x: Rows, n: int, below: int, above: int) -> None:
    """Replace the right-hand side `x` by the solution."""
    for k in range(n):
        for offset in range(1, min(n - k, below + 1)):
            swap = swaps[k * below + offset - 1] > 0.0
            upper = where(swap, x[k + offset], x[k])
            lower = where(swap, x[k], x[k + offset])
            x[k] = upper
            x[k + offset] = lower - matrix[position(k + offset, k, below, above)] * upper
    for k in range(n - 1, -1, -1):
        pivot = position(k, k, below, above)
        total = x[k]
        for j in range(1, min(n - k, below + above + 1)):
            total -= matrix[pivot + j] * x[k + j]
        x[k] = total * matrix[pivot]

"""Small dense linear systems, stored by rows, a different one in each lane.

Rows are exchanged in pairs, under a mask, so that every lane runs the same instructions.
"""

from codegen.native.lanes import any_lane, where
from codegen.native.memory import Rows
from codegen.native.routine import compiled


@compiled
def factorise(matrix: Rows, swaps: Rows, n: int) -> None:
    for k in range(n):
        pivot = k * n + k
        for row in range(k + 1, n):
            entry = row * n + k
            swap = abs(matrix[entry]) > abs(matrix[pivot])
            swaps[entry] = where(swap, 1.0, 0.0)
            if any_lane(swap):
                for j in range(n - k):
                    upper, lower = matrix[pivot + j], matrix[entry + j]
                    matrix[pivot + j] = where(swap, lower, upper)
                    matrix[entry + j] = where(swap, upper, lower)
            factor = where(matrix[entry] == 0.0, 0.0, matrix[entry] / matrix[pivot])
            matrix[entry] = factor
            if any_lane(factor != 0.0):
                for j in range(1, n - k):
                    matrix[entry + j] -= factor * matrix[pivot + j]
        matrix[pivot] = 1.0 / matrix[pivot]


@compiled
def substitute(matrix: Rows, swaps: Rows, x: Rows, n: int) -> None:
    """Replace the right-hand side `x` by the solution."""
    for k in range(n):
        for row in range(k + 1, n):
            swap = swaps[row * n + k] > 0.0
            upper, lower = where(swap, x[row], x[k]), where(swap, x[k], x[row])
            x[k], x[row] = upper, lower - matrix[row * n + k] * upper
    for k in range(n - 1, -1, -1):
        total = x[k]
        for j in range(k + 1, n):
            total -= matrix[k * n + j] * x[j]
        x[k] = total * matrix[k * n + k]

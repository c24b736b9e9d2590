"""Damped Newton iteration for algebraic loops. Generated code supplies the equations::

    work = scratch(size, like)
    start_newton(work, n)
    while True:
        ...  # residuals and their Jacobian at the unknowns
        if not improve(work, n):
            break

`work` holds the unknowns, the residuals, the Jacobian by rows, and then this module's own.
"""

from codegen.native.lanes import EPSILON, any_lane, inf, maximum, nan, spread, where
from codegen.native.memory import Rows, block
from codegen.native.routine import compiled
from symsim.runtime.solvers.banded import factorise, position, substitute

MOST_ROUNDS = 600


def work_size(n: int) -> int:
    return 9 * n * n + 6 * n + 8


@compiled
def start_newton(work: Rows, n: int) -> None:
    for i in range(n, len(work)):
        work[i] = 0.0
    work[len(work) - 1] = inf


@compiled
def _direction(work: Rows, n: int) -> Rows:
    size = 3 * n * n
    matrix, swaps = block(work, 1, size + n), block(work, 2, size + n)
    step = block(work, 9 * n + 3, n)
    for i in range(size):
        matrix[i] = 0.0
    for i in range(n):
        step[i] = -work[n + i]
        for j in range(n):
            matrix[position(i, j, n - 1, n - 1)] = work[2 * n + i * n + j]
    factorise(matrix, swaps, n, n - 1, n - 1)
    substitute(matrix, swaps, step, n, n - 1, n - 1)
    return step


@compiled
def improve(work: Rows, n: int) -> bool:
    """Move the unknowns, and say whether to go on. A lane that fails ends with NaN."""
    end = len(work)
    best, damping, restarts = work[end - 1], work[end - 2], work[end - 3]
    done, rounds = work[end - 4] > 0.0, work[end - 5] + 1.0
    base, step = block(work, 9 * n + 4, n), block(work, 9 * n + 5, n)
    fresh = _direction(work, n)

    size = spread(0.0, best)
    settled, tiny, usable = spread(True, best), spread(True, best), spread(True, best)
    for i in range(n):
        size = maximum(size, abs(work[n + i]))
        settled &= abs(fresh[i]) <= 1e-10 * abs(work[i])
        tiny &= abs(step[i]) <= 1e-7 * abs(base[i]) + 1e3 * EPSILON
        usable &= abs(fresh[i]) < inf
    for k in range(2 * n, 2 * n + n * n):
        usable &= abs(work[k]) < inf  # An infinite slope gives a step of zero, and no solution.
    settled &= usable
    better = (size < best) & usable
    solved = (size == 0.0) | settled
    # Rounding error keeps the residual from falling, though the last step was next to nothing.
    solved |= ~better & tiny & (best < inf) & usable
    stuck = ~better & ((damping < 1e-9) | (best == inf))
    failed = ~solved & (rounds >= MOST_ROUNDS)
    damping = where(better, 1.0, 0.25 * damping)
    restarts += where(stuck, 1.0, 0.0)
    # Starts of growing size and alternating sign, for when the iteration leads nowhere.
    jump = where(stuck, where(restarts == 1.0, 0.7, -2.5 * work[end - 6]), work[end - 6])
    for i in range(n):
        base[i] = where(better, work[i], base[i])
        step[i] = where(better, fresh[i], step[i])
        moved = where(stuck, jump * (1.0 + 0.1 * i), base[i] + damping * step[i])
        polished = work[i] + where(settled, fresh[i], 0.0)
        work[i] = where(done, work[i], where(solved, polished, where(failed, nan, moved)))
    done |= solved | failed
    work[end - 1] = where(stuck, inf, where(better, size, best))
    work[end - 2], work[end - 3], work[end - 6] = damping, restarts, jump
    work[end - 4], work[end - 5] = where(done, 1.0, 0.0), rounds
    return any_lane(~done)

"""The matrices that take a linear model, and its quadratic integrals, over one length of time.

With x' = A x + b, the change of x by the time s is P(s) f, where f is its rate at the start and P
the integral of exp(A s). The integral of a quadratic g(x) is the length times g at the mean of x,
plus a quadratic form of f for the spread about that mean. Neither needs b, which instants change.

A matrix lies by columns. An interval has P at its end, the mean of P, and a form for each integral.
"""

from codegen.native.lanes import (
    EPSILON,
    Lanes,
    Mask,
    any_lane,
    maximum,
    multiply_add,
    spread,
    where,
)
from codegen.native.memory import Rows, block, section
from codegen.native.routine import compiled
from symsim.runtime.common import fill
from symsim.runtime.solvers.linear import MOST_TERMS
from symsim.runtime.state import Run

NODES = 10  # Exact to rounding for any interval that the series can span.
MOST_POWERS = 60  # A state at the end of a chain is first reached by a high power.
# A state this large hides the constant part of a gradient, and scales the rest without rounding.
HUGE = 2.0**300


@compiled
def _matrix(run: Run, slot: int, number: int) -> Rows:
    leaps = run.leaps
    own = block(leaps.matrices, slot, len(leaps.matrices) // len(leaps.ticks))
    return block(own, number, run.linear_count * run.linear_count)


@compiled
def _sum_column(run: Run, lanes: Mask, dt: Lanes, j: int) -> Mask:
    """Column j of P at each node. The last node is the end. Says where the series falls short."""
    leaps, n, count = run.leaps, len(run.x), run.linear_count
    largest, too_long = run.errors, spread(False, run.t)
    for i in range(count):
        run.dense[n + i] = largest[i] = dt if i == j else spread(0.0, run.t)
    unfinished = where(lanes, 1.0, 0.0)
    for power in range(1, MOST_POWERS):
        term, following = block(run.dense, power % 2, n), block(run.dense, 1 - power % 2, n)
        for k in range(len(leaps.nodes)):
            column, share = block(leaps.at_nodes, k * count + j, count), 1.0
            for _ in range(power):
                share *= leaps.nodes[k]
            for i in range(count):
                column[i] = multiply_add(term[i], share, column[i])
        if power >= MOST_TERMS - 1:
            # Reports inside the interval take their values from that many terms.
            too_long |= ~(abs(term[j]) <= EPSILON * dt)
        run.model.linear(run.frame, run.x, term, following)
        large = spread(0.0, run.t)
        for i in range(count):
            following[i] = where(unfinished > 0.0, following[i] * dt / (power + 1), 0.0)
            size = abs(following[i])
            large = where(size <= 0.25 * EPSILON * largest[i], large, unfinished)
            largest[i] = maximum(largest[i], size)
        unfinished = where(too_long, 0.0, large)
        if not any_lane(unfinished > 0.0):
            break
    return too_long | (unfinished > 0.0)


@compiled
def _store_forms(run: Run, slot: int, lanes: Mask, dt: Lanes) -> None:
    leaps, n, count = run.leaps, len(run.x), run.linear_count
    mean, left, right = _matrix(run, slot, 1), block(run.dense, 0, n), block(run.dense, 1, n)
    products, totals = run.stage, run.errors
    for entry in range(count * count):
        total = spread(0.0, run.t)
        for k in range(len(leaps.weights)):
            total += leaps.weights[k] * leaps.at_nodes[k * count * count + entry]
        mean[entry] = where(lanes, total, mean[entry])
    fill(section(run.dense, 0, 2 * n), 0.0)
    for a in range(count):
        for b in range(a + 1):
            fill(totals, 0.0)
            for k in range(len(leaps.weights)):
                at_node = block(leaps.at_nodes, k, count * count)
                for i in range(count):
                    left[i] = HUGE * (at_node[a * count + i] - mean[a * count + i])
                    right[i] = at_node[b * count + i] - mean[b * count + i]
                run.model.tangent(run.frame, left, right, products)
                for i in range(count, n):
                    totals[i] += leaps.weights[k] * products[i]
            for i in range(count, n):
                form, value = _matrix(run, slot, 2 + i - count), totals[i] * dt / HUGE
                value *= 0.5 if a == b else 1.0
                form[a * count + b] = where(lanes, value, form[a * count + b])


@compiled
def store_matrices(run: Run, slot: int, lanes: Mask) -> None:
    leaps, size = run.leaps, run.linear_count * run.linear_count
    dt, too_long = leaps.ticks[slot] / run.timeline.ticks_per_second, spread(False, run.t)
    run.frame.time_rate = 0.0
    fill(leaps.at_nodes, 0.0)
    for j in range(run.linear_count):
        too_long |= _sum_column(run, lanes & ~too_long, dt, j)
    change, at_end = _matrix(run, slot, 0), block(leaps.at_nodes, len(leaps.nodes) - 1, size)
    for entry in range(size):
        change[entry] = where(lanes, at_end[entry], change[entry])
    if run.linear_count < len(run.x):
        _store_forms(run, slot, lanes, dt)
    leaps.verdicts[slot] = where(lanes, where(too_long, -1.0, 1.0), leaps.verdicts[slot])


@compiled
def _move_by(run: Run, matrix: Rows, rates: Rows) -> None:
    count = run.linear_count
    for i in range(count):
        change = matrix[i] * rates[0]
        for j in range(1, count):
            change = multiply_add(matrix[j * count + i], rates[j], change)
        run.x_end[i] = run.x[i] + change


@compiled
def apply_matrices(run: Run, slot: int, dt: Lanes) -> None:
    """Leaves the rates at the start in `run.stage`, and the states at the end in `run.x_end`."""
    count, rates, at_mean = run.linear_count, run.stage, run.errors
    run.model.derivatives(run.frame, run.x, rates)
    if count < len(run.x):
        _move_by(run, _matrix(run, slot, 1), rates)
        run.model.derivatives(run.frame, run.x_end, at_mean)
    for i in range(count, len(run.x)):
        form, total = _matrix(run, slot, 2 + i - count), at_mean[i] * dt
        for a in range(count):
            row = form[a * count] * rates[0]
            for b in range(1, a + 1):
                row = multiply_add(form[a * count + b], rates[b], row)
            total = multiply_add(row, rates[a], total)
        run.x_end[i] = run.x[i] + total
    _move_by(run, _matrix(run, slot, 0), rates)

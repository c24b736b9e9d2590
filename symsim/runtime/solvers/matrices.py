"""The matrices that take a linear model, and its quadratic integrals, over one length of time.

With x' = A x + b, the change of x by the time s is P(s) f, where f is its rate at the start and P
the integral of exp(A s). The integral of a quadratic g(x) is the length times g at the mean of x,
plus a quadratic form of f for the spread about that mean. Neither needs b, which instants change.

A matrix lies by columns. An interval has P at its end, the mean of P, and a form for each integral.
Last comes A P, which is exp(A s) - 1.
If signals are watched, `bends` bounds the second derivative of P, times the length squared.
"""

from codegen.native.lanes import (
    EPSILON,
    Lanes,
    Mask,
    any_lane,
    inf,
    maximum,
    multiply_add,
    spread,
    where,
)
from codegen.native.memory import Rows, block, section
from codegen.native.routine import compiled
from symsim.runtime.common import copy, copy_where, fill
from symsim.runtime.solvers.linear import MOST_TERMS
from symsim.runtime.state import Run

SLOTS = 6  # For lengths that repeat. Those of the ladder follow.
MOST_HALVINGS = 60
NODES = 10  # Exact to rounding for any interval that the series can span.
MOST_POWERS = 60  # A state at the end of a chain is first reached by a high power.
# A state this large hides the constant part of a gradient, and scales the rest without rounding.
HUGE = 2.0**300


@compiled
def _matrix(run: Run, slot: int, number: int) -> Rows:
    own = block(run.leaps.matrices, slot, run.leaps.stride)
    return block(own, number, run.linear_count * run.linear_count)


@compiled
def _growth(run: Run, slot: int) -> Rows:
    return _matrix(run, slot, run.leaps.stride // (run.linear_count * run.linear_count) - 1)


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
        for i in range(count if len(leaps.bends) else 0):
            leaps.bends[(SLOTS * count + j) * count + i] += power * (power - 1) * abs(term[i])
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
        for i in range(count):  # A lane that has finished adds no more than it would alone.
            following[i] = where(unfinished > 0.0, following[i], 0.0)
    return too_long | (unfinished > 0.0)


@compiled
def _add_curvature(run: Run, deviations: Rows, a: int, b: int, weight: Lanes) -> None:
    """To `run.errors`, each integral's entry of the form for columns a and b of a matrix."""
    n, count = len(run.x), run.linear_count
    left, right = block(run.dense, 0, n), block(run.dense, 1, n)
    fill(section(run.dense, 0, 2 * n), 0.0)
    for i in range(count):
        left[i], right[i] = HUGE * deviations[a * count + i], deviations[b * count + i]
    run.model.tangent(run.frame, left, right, run.stage)
    for i in range(count, n):
        run.errors[i] += run.stage[i] * (1 / HUGE) * weight * (0.5 if a == b else 1.0)


@compiled
def _store_forms(run: Run, slot: int, lanes: Mask, dt: Lanes) -> None:
    leaps, count, mean = run.leaps, run.linear_count, _matrix(run, slot, 1)
    size = count * count
    for entry in range(size):
        total = spread(0.0, run.t)
        for k in range(len(leaps.weights)):
            total += leaps.weights[k] * leaps.at_nodes[k * size + entry]
        mean[entry] = where(lanes, total, mean[entry])
        for k in range(len(leaps.weights)):
            leaps.at_nodes[k * size + entry] -= total
    for a in range(count):
        for b in range(a + 1):
            fill(run.errors, 0.0)
            for k in range(len(leaps.weights)):
                _add_curvature(run, block(leaps.at_nodes, k, size), a, b, leaps.weights[k] * dt)
            for i in range(count, len(run.x)):
                form = _matrix(run, slot, 2 + i - count)
                form[a * count + b] = where(lanes, run.errors[i], form[a * count + b])


@compiled
def store_short(run: Run, slot: int, lanes: Mask, dt: Lanes) -> Lanes:
    """For `dt` halved until a series spans it. Says how often that is, or infinity for never."""
    leaps, halvings, size = run.leaps, spread(0.0, run.t), run.linear_count * run.linear_count
    run.frame.time_rate = 0.0
    while any_lane(lanes):
        fill(leaps.at_nodes, 0.0)
        if len(leaps.bends):
            fill(block(leaps.bends, SLOTS, size), 0.0)
        too_long = spread(False, run.t)
        for j in range(run.linear_count):
            too_long |= _sum_column(run, lanes & ~too_long, dt, j)
        if any_lane(lanes & ~too_long):
            at_end = block(leaps.at_nodes, len(leaps.nodes) - 1, size)
            copy_where(lanes & ~too_long, at_end, _matrix(run, slot, 0))
            for j in range(run.linear_count):
                run.model.linear(run.frame, run.x, block(at_end, j, run.linear_count), run.stage)
                copy_where(
                    lanes & ~too_long, run.stage, block(_growth(run, slot), j, run.linear_count)
                )
            if len(leaps.bends):
                summed = block(leaps.bends, SLOTS, size)
                copy_where(lanes & ~too_long, summed, block(leaps.bends, slot, size))
            if run.linear_count < len(run.x):
                _store_forms(run, slot, lanes & ~too_long, dt)
        lanes &= too_long
        halvings = where(lanes, where(halvings < MOST_HALVINGS, halvings + 2.0, inf), halvings)
        lanes, dt = lanes & (halvings < inf), 0.25 * dt
    return halvings


@compiled
def _multiply(run: Run, left: Rows, right: Rows, product: Rows) -> None:
    count = run.linear_count
    for j in range(count):
        for i in range(count):
            total = spread(0.0, run.t)
            for k in range(count):
                total = multiply_add(left[k * count + i], right[j * count + k], total)
            product[j * count + i] = total


@compiled
def _double_forms(run: Run, short: int, long: int, lanes: Mask, dt: Lanes) -> None:
    """The spread over both halves is that in each, plus that of their means."""
    leaps, count = run.leaps, run.linear_count
    size = count * count
    carry, work = block(leaps.at_nodes, 0, size), block(leaps.at_nodes, 1, size)
    shift = block(leaps.at_nodes, 2, size)
    change, mean, new_mean = _matrix(run, short, 0), _matrix(run, short, 1), _matrix(run, long, 1)
    _multiply(run, mean, carry, work)
    for entry in range(size):
        shift[entry] = 0.5 * (change[entry] + work[entry] - mean[entry])
        new_mean[entry] = where(lanes, mean[entry] + shift[entry], new_mean[entry])
    for i in range(count, len(run.x)):
        form, new_form = _matrix(run, short, 2 + i - count), _matrix(run, long, 2 + i - count)
        _multiply(run, form, carry, work)
        for a in range(count):
            for b in range(a + 1):
                run.errors[i] = form[a * count + b]
                _add_curvature(run, shift, a, b, 2.0 * dt)
                total = run.errors[i]
                for k in range(count):
                    total += carry[a * count + k] * work[b * count + k]
                    if a != b:
                        total += carry[b * count + k] * work[a * count + k]
                new_form[a * count + b] = where(lanes, total, new_form[a * count + b])


@compiled
def double(run: Run, short: int, long: int, lanes: Mask, dt: Lanes) -> None:
    """From the matrices for `dt` in one slot, those for twice that in another, or in the same."""
    leaps, count, change = run.leaps, run.linear_count, _matrix(run, short, 0)
    size, run.frame.time_rate = count * count, 0.0
    # exp(A dt) carries the rates to the start of the second half. It is doubled along with P, since
    # a product of A with a long P would have rounding errors as large as A dt.
    carry, second = block(leaps.at_nodes, 0, size), block(leaps.at_nodes, 1, size)
    growth = _growth(run, short)
    if count < len(run.x):
        copy(growth, carry)
        for j in range(count):
            carry[j * count + j] += 1.0
        _double_forms(run, short, long, lanes, dt)
    new_change, new_growth = _matrix(run, long, 0), _growth(run, long)
    _multiply(run, change, growth, second)
    _multiply(run, growth, growth, carry)
    for entry in range(size):
        new_change[entry] = where(lanes, 2.0 * change[entry] + second[entry], new_change[entry])
        new_growth[entry] = where(lanes, 2.0 * growth[entry] + carry[entry], new_growth[entry])


@compiled
def halved(dt: Lanes, halvings: Lanes) -> Lanes:
    while any_lane((halvings > 0.0) & (halvings < inf)):
        dt, halvings = where(halvings > 0.0, 0.5 * dt, dt), halvings - 1.0
    return dt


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

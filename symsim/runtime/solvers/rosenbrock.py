"""One step of the stiff solver. It needs no iteration, so all lanes do the same work."""

from codegen.native.lanes import Lanes, Mask, inf, maximum, minimum, multiply_add, spread, where
from codegen.native.memory import Floats, Ints, Rows, block
from codegen.native.routine import compiled
from symsim.runtime.common import derivatives, fill, set_time, slope_at, state_at, tolerance
from symsim.runtime.solvers.banded import factorise, position, substitute
from symsim.runtime.solvers.stiffness import is_all_stiff
from symsim.runtime.state import Run, Solver

DEGREE = 4


class Rosenbrock(Solver):
    """The tableau, and its linear systems in band storage."""

    gamma: float
    nodes: Floats
    time_weights: Floats
    state_weights: Floats
    increment_weights: Floats
    dense_weights: Floats
    below: int
    above: int
    order: Ints  # The state at each position of the band matrix.
    matrix: Rows
    swaps: Rows
    increments: Rows
    drift: Rows
    direction: Rows
    response: Rows
    ordered: Rows


@compiled
def _bound_modes(run: Run, stiff: Rosenbrock) -> None:
    """No eigenvalue exceeds a norm of the Jacobian. Weights take the states' units out of it."""
    n, below, above, weights = len(run.x), stiff.below, stiff.above, stiff.ordered
    for k in range(n):
        i = stiff.order[k]
        weights[k] = tolerance(run, run.x[i], run.f[i] * run.dt)
    norm = spread(0.0, run.t)
    for row in range(n):
        total = spread(0.0, run.t)
        for column in range(max(0, row - below), min(n, row + above + 1)):
            entry = stiff.matrix[position(row, column, below, above)]
            total = multiply_add(abs(entry), weights[column], total)
        norm = maximum(norm, total / weights[row])
    run.fastest_mode = norm


@compiled
def _linearise(run: Run, stiff: Rosenbrock) -> None:
    """Factorise I / (gamma dt) - J. Columns that share no row come from one directional call."""
    frame, n = run.frame, len(run.x)
    below, above, order = stiff.below, stiff.above, stiff.order
    set_time(run, run.t)
    fill(stiff.direction, 0.0)
    frame.time_rate = 1.0
    run.model.tangent(frame, run.x, stiff.direction, stiff.drift)
    frame.time_rate = 0.0
    fill(stiff.matrix, 0.0)
    period = min(n, below + above + 1)
    for first in range(period):
        for column in range(first, n, period):
            stiff.direction[order[column]] = 1.0
        run.model.tangent(frame, run.x, stiff.direction, stiff.response)
        for column in range(first, n, period):
            stiff.direction[order[column]] = 0.0
            for row in range(max(0, column - above), min(n, column + below + 1)):
                slope = stiff.response[order[row]]
                # An infinite slope, as of a root at zero, is left to the error control.
                entry = where(abs(slope) < inf, -slope, 0.0)
                stiff.matrix[position(row, column, below, above)] = entry
    if run.detects_stiffness:
        _bound_modes(run, stiff)
    diagonal = 1.0 / (stiff.gamma * run.dt)
    for i in range(n):
        stiff.matrix[position(i, i, below, above)] += diagonal
        stiff.drift[i] = where(abs(stiff.drift[i]) < inf, stiff.drift[i] * run.dt, 0.0)
    factorise(stiff.matrix, stiff.swaps, n, below, above)


@compiled
def _solve(run: Run, stiff: Rosenbrock, x: Rows) -> None:
    n = len(x)
    for i in range(n):
        stiff.ordered[i] = x[stiff.order[i]]
    substitute(stiff.matrix, stiff.swaps, stiff.ordered, n, stiff.below, stiff.above)
    for i in range(n):
        x[stiff.order[i]] = stiff.ordered[i]


@compiled
def _combine(run: Run, stiff: Rosenbrock, weights: Floats, row: int, count: int, i: int) -> Lanes:
    n = len(run.x)
    total = spread(0.0, run.t)
    for j in range(count):
        weight = weights[row * len(stiff.nodes) + j]
        total = multiply_add(weight, stiff.increments[j * n + i], total)
    return total


@compiled
def _take_stages(run: Run, stiff: Rosenbrock) -> None:
    n = len(run.x)
    per_step = 1.0 / run.dt
    for stage in range(len(stiff.nodes)):
        increment = block(stiff.increments, stage, n)
        if stage:
            for i in range(n):
                run.stage[i] = run.x[i] + _combine(run, stiff, stiff.state_weights, stage, stage, i)
            t = minimum(run.t + stiff.nodes[stage] * run.dt, run.t_end)
            derivatives(run, t, run.stage, increment)
        for i in range(n):
            slope = increment[i] if stage else run.f[i]
            earlier = _combine(run, stiff, stiff.increment_weights, stage, stage, i)
            increment[i] = slope + earlier * per_step + stiff.time_weights[stage] * stiff.drift[i]
        _solve(run, stiff, increment)


@compiled
def _interpolate(run: Run, stiff: Rosenbrock, i: int, lanes: Mask) -> None:
    n, stages = len(run.x), len(stiff.nodes)
    lower = run.x_end[i] - run.x[i]
    top = run.linear_degree if i < run.linear_count else run.degree
    for power in range(1, top + 1):
        bend = spread(0.0, run.t)
        if power < DEGREE:
            bend = _combine(run, stiff, stiff.dense_weights, power - 1, stages, i)
        run.dense[power * n + i] = where(lanes, lower + bend, run.dense[power * n + i])
        lower = -bend


@compiled
def step(run: Run, stiff: Rosenbrock) -> None:
    n = len(run.x)
    _linearise(run, stiff)
    _take_stages(run, stiff)
    last = block(stiff.increments, len(stiff.nodes) - 1, n)
    half = spread(0.5, run.t)
    for i in range(n):
        # The stages have all the states, but one that has advanced exactly keeps that result.
        lanes = is_all_stiff(run) if i < run.linear_count else run.is_stiff
        run.x_end[i] = where(lanes, run.stage[i] + last[i], run.x_end[i])
        _interpolate(run, stiff, i, lanes)
        run.stage[i] = state_at(run, i, half)
    if run.fixed_step != 0.0:
        return

    # The ends of a long step can be right and its middle wrong, so the defect there counts too.
    defect = stiff.response
    derivatives(run, run.t + 0.5 * run.dt, run.stage, defect)
    for i in range(n):
        defect[i] -= slope_at(run, i, half) / run.dt
    _solve(run, stiff, defect)
    error = spread(0.0, run.t)
    for i in range(n):
        own = maximum(abs(last[i]), abs(defect[i])) / tolerance(run, run.x[i], run.x_end[i])
        lanes = is_all_stiff(run) if i < run.linear_count else run.is_stiff
        run.errors[i] = where(lanes, own, run.errors[i])
        error = maximum(error, own)
    run.error = where(run.is_stiff, error, run.error)

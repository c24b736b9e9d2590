"""One step of the stiff solver that keeps nothing from the step before, and needs no iteration."""

from codegen.native.lanes import (
    Lanes,
    Mask,
    any_lane,
    floor,
    inf,
    maximum,
    minimum,
    multiply_add,
    spread,
    where,
)
from codegen.native.memory import Floats, Rows, block, section
from codegen.native.routine import compiled
from symsim.runtime.common import derivatives, slope_at, state_at, tolerance
from symsim.runtime.solvers.sparse import Sparse, factorise, fastest_mode, finite, linearise, solve
from symsim.runtime.solvers.stiffness import is_all_stiff
from symsim.runtime.state import Run, Solver

MODE_EVERY = 8  # Steps between two estimates of the fastest mode.
DEGREE = 4


class Rosenbrock(Solver):
    """The tableau, and room for its stages."""

    gamma: float
    nodes: Floats
    time_weights: Floats
    state_weights: Floats
    increment_weights: Floats
    dense_weights: Floats
    system: Sparse
    jacobian: Rows
    increments: Rows
    drift: Rows
    solution: Rows


@compiled
def _linearise(run: Run, stiff: Rosenbrock, lanes: Mask) -> Mask:
    """Says in which lanes the matrix could be factorised."""
    system = stiff.system
    linearise(run, system, run.t, run.x, spread(True, run.t), stiff.jacobian)
    for i in range(len(run.x)):
        stiff.drift[i] = finite(system.given[i]) * run.dt
    if run.detects_stiffness:
        is_due = lanes & (floor(run.steps / MODE_EVERY) * MODE_EVERY == run.steps)
        if any_lane(is_due):
            mode = fastest_mode(run, system, stiff.jacobian)
            run.fastest_mode = where(is_due, mode, run.fastest_mode)
    run.past.is_factorised = 0
    return factorise(system, stiff.jacobian, stiff.gamma * run.dt)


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
    n, solution = len(run.x), stiff.solution
    per_step, gamma = 1.0 / run.dt, stiff.gamma * run.dt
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
            total = slope + earlier * per_step + stiff.time_weights[stage] * stiff.drift[i]
            solution[i] = gamma * total
        solve(stiff.system, solution, n)
        for i in range(n):
            increment[i] = solution[i]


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
    n, ours = len(run.x), run.is_stiff & ~run.by_multistep
    is_sound = _linearise(run, stiff, run.moving & ours)
    _take_stages(run, stiff)
    last = block(stiff.increments, len(stiff.nodes) - 1, n)
    half = spread(0.5, run.t)
    for i in range(n):
        # The stages have all the states, but one that has advanced exactly keeps that result.
        lanes = ours & is_all_stiff(run) if i < run.linear_count else ours
        run.x_end[i] = where(lanes, run.stage[i] + last[i], run.x_end[i])
        _interpolate(run, stiff, i, lanes)
        run.stage[i] = state_at(run, i, half)
    if run.fixed_step != 0.0:
        return

    # The ends of a long step can be right and its middle wrong, so the defect there counts too.
    defect = stiff.solution
    derivatives(run, run.t + 0.5 * run.dt, run.stage, section(defect, 0, n))
    for i in range(n):
        defect[i] = stiff.gamma * (defect[i] * run.dt - slope_at(run, i, half))
    solve(stiff.system, defect, n)
    error = spread(0.0, run.t)
    for i in range(n):
        own = maximum(abs(last[i]), abs(defect[i])) / tolerance(run, run.x[i], run.x_end[i])
        lanes = ours & is_all_stiff(run) if i < run.linear_count else ours
        run.errors[i] = where(lanes, own, run.errors[i])
        error = maximum(error, own)
    run.error = where(ours, where(is_sound, error, inf), run.error)

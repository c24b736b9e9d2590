"""The exact step of x' = A x + b + c t: its power series, summed to rounding error.

The terms are the dense output too, so reports and events inside the step are as exact.
"""

from codegen.native.lanes import (
    EPSILON,
    Lanes,
    Mask,
    any_lane,
    inf,
    maximum,
    rough_power,
    spread,
    where,
)
from codegen.native.memory import block, strips
from codegen.native.routine import compiled
from symsim.runtime.common import polynomial_at, tolerance
from symsim.runtime.solvers.stiffness import is_all_stiff
from symsim.runtime.state import Run

MOST_TERMS = 20


@compiled
def _shorten(run: Run, excess: Lanes) -> None:
    """Scale the step so that the last term vanishes. No term has to be computed again."""
    n = len(run.x)
    short = (excess > 1.0) & (excess < inf) & ~is_all_stiff(run)
    ratio = where(short, 0.99 * rough_power(excess, 1 / (1 - MOST_TERMS)), 1.0)
    run.t_end = where(short, run.t + ratio * run.dt, run.t_end)
    ratio = where(short, (run.t_end - run.t) / run.dt, 1.0)
    run.dt = run.t_end - run.t
    scale = ratio
    for power in range(1, MOST_TERMS + 1):
        for i in strips(run.linear_count):
            run.dense[power * n + i] *= scale
        scale *= ratio
    # A short step over which the solution is smooth is short because of a decayed, fast mode.
    for i in strips(run.linear_count):
        short &= abs(run.dense[5 * n + i]) < 1e-3 * tolerance(run, run.x[i], run.x[i])
    run.linear_limited = short
    run.error = where(excess < inf, 0.0, inf)


@compiled
def expand(run: Run, lanes: Mask) -> Mask:
    """Put the terms into the dense output. Says in which lanes the last is not negligible."""
    n, count = len(run.x), run.linear_count
    first, negligible = block(run.dense, 1, n), run.errors
    for i in strips(count):
        first[i] = run.f[i] * run.dt
        negligible[i] = EPSILON * (abs(run.x[i]) + abs(first[i])) + 1e-9 * run.frame.atol

    # As 1 and 0: a mask that lasts from turn to turn of a loop is packed and unpacked in each.
    unfinished, power = where(lanes, 1.0, 0.0), 1
    while power < MOST_TERMS and any_lane(unfinished > 0.0):
        term = block(run.dense, power + 1, n)
        run.frame.time_rate = run.dt if power == 1 else spread(0.0, run.t)
        run.model.linear(run.frame, run.x, block(run.dense, power, n), term)
        power += 1
        factor, large = run.dt * (1.0 / power), spread(0.0, run.t)
        for i in strips(count):
            value = term[i] = where(unfinished > 0.0, term[i] * factor, 0.0)
            large = where(abs(value) <= negligible[i], large, unfinished)
        unfinished = large
    run.linear_degree = max(power, run.degree)
    for higher in range(power + 1, run.degree + 1):
        for i in strips(count):
            run.dense[higher * n + i] = 0.0
    return unfinished > 0.0


@compiled
def linear_step(run: Run) -> None:
    n, count, negligible = len(run.x), run.linear_count, run.errors
    if any_lane(expand(run, run.moving & ~is_all_stiff(run))):
        excess = spread(0.0, run.t)
        for i in strips(count):
            excess = maximum(excess, abs(run.dense[MOST_TERMS * n + i]) / negligible[i])
        _shorten(run, excess)
    error = run.error
    for i in strips(count):
        run.x_end[i] = polynomial_at(run, i, run.linear_degree, spread(1.0, run.t))
        run.errors[i] = where(abs(run.x_end[i]) < inf, 0.0, inf)
        error = maximum(error, run.errors[i])
    run.error = error

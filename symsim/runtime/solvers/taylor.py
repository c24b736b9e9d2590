"""One step by the power series of the solution, for the states that do not advance exactly.

The model gives the terms for a step that is too long, and the last two say how much of it to take.
Those can vanish by accident, and know nothing of a corner ahead. So the step counts only if the
equations at its end agree with the slope of the polynomial. Where there is no usable series, as
for a root of zero, the explicit solver takes over for some steps.
"""

import math

from codegen.native.lanes import (
    EPSILON,
    Lanes,
    Mask,
    any_lane,
    inf,
    maximum,
    minimum,
    multiply_add,
    rough_power,
    spread,
    where,
)
from codegen.native.memory import Rows
from codegen.native.routine import compiled
from symsim.runtime.common import derivatives, state_at, tolerance
from symsim.runtime.state import Run, Solver

LAST_TERMS = 0.1  # As a share of the tolerance. The defect at the end is a few times as large.
EXPLICIT_STEPS = 25.0  # Before the series is tried again.


class Taylor(Solver):
    order: int
    has_flats: int
    has_angles: int
    stiff_rise: float
    # Row 0 takes the step to the model, and is then above 0 if an angle runs away. Each row up to
    # the order bounds that term of the arguments of flat functions, as a share of how far they may
    # move. The rest is the model's own.
    findings: Rows
    share: Lanes  # Of the step that the terms are for.


def stiff_rise(order: int) -> float:
    """Term 8 over term 4 of a decay that is near the method's limit of stability."""
    limit = 0.37 * order + 1.35
    return (0.85 * limit) ** 4 * math.factorial(4) / math.factorial(8)


@compiled
def _accurate_share(run: Run, method: Taylor) -> Lanes:
    """Not a number if some term is none."""
    n, order = len(run.x), method.order
    last = before = spread(0.0, run.t)
    for i in range(run.linear_count, n):
        weight = (1 / LAST_TERMS) / multiply_add(abs(run.x[i]), run.rtol, run.frame.atol)
        last = maximum(last, abs(run.dense[order * n + i]) * weight)
        before = maximum(before, abs(run.dense[(order - 1) * n + i]) * weight)
    share = minimum(rough_power(last, -1.0 / order), rough_power(before, -1.0 / (order - 1)))
    return minimum(share, 1.0) + 0.0 * (last + before)


@compiled
def _short_of_pulses(method: Taylor, share: Lanes, lanes: Mask) -> Lanes:
    """No argument of a flat function may go more than half the way to the part that is not."""
    while True:
        reach = spread(0.0, share)
        for power in range(method.order - 1, 0, -1):
            reach = (reach + method.findings[power]) * share
        too_far = lanes & (reach > 1.0) & (reach < inf)
        if not any_lane(too_far):
            return share + 0.0 * reach
        share = where(too_far, share * maximum(0.95 / reach, 0.5), share)


@compiled
def _sum_terms(run: Run, method: Taylor, lanes: Mask) -> None:
    """Leaves the slopes of the polynomials in `errors`."""
    n, share = len(run.x), method.share
    for i in range(run.linear_count):
        run.x_end[i] = where(lanes, state_at(run, i, share), run.x_end[i])
    for i in range(run.linear_count, n):
        value = slope = run.dense[method.order * n + i]
        for power in range(method.order - 1, 0, -1):
            value = multiply_add(value, share, run.dense[power * n + i])
            slope = multiply_add(slope, share, value)
        run.x_end[i] = where(lanes, multiply_add(value, share, run.x[i]), run.x_end[i])
        run.errors[i] = where(lanes, slope * share, run.errors[i])


@compiled
def _check_end(run: Run, lanes: Mask) -> Lanes:
    """The defect times the step bounds the error, even if it arose right after the start."""
    derivatives(run, run.t_end, run.x_end, run.stage)
    error = spread(0.0, run.t)
    for i in range(len(run.x)):
        run.f_end[i] = where(lanes, run.stage[i], run.f_end[i])
        own = run.errors[i]
        if i >= run.linear_count:
            defect = abs(multiply_add(run.stage[i], run.dt, -own))
            own = defect / tolerance(run, run.x[i], run.x_end[i])
            run.errors[i] = where(lanes, own, run.errors[i])
        error = maximum(error, own)
    return error


@compiled
def _is_limited(run: Run, method: Taylor) -> Mask:
    """The terms of a smooth solution fall. Those of a fast mode that has decayed first rise."""
    n = len(run.x)
    early = late = spread(0.0, run.t)
    for i in range(run.linear_count, n):
        weight = 1.0 / multiply_add(abs(run.x[i]), run.rtol, run.frame.atol)
        early = maximum(early, abs(run.dense[4 * n + i]) * weight)
        late = maximum(late, abs(run.dense[8 * n + i]) * weight)
    return late * method.share**4 > method.stiff_rise * early


@compiled
def step(run: Run, method: Taylor) -> None:
    lanes = run.moving & run.by_series
    run.frame.t = run.t
    method.findings[0] = run.dt
    run.model.series(run.frame, run.x, run.dense, method.findings)
    share = _accurate_share(run, method)
    if run.fixed_step != 0.0:
        share = 1.0 + 0.0 * share
    elif method.has_flats:
        share = _short_of_pulses(method, share, lanes)
    usable = (share == 1.0) | (share * run.dt > 64 * EPSILON * run.t + 1e-290)
    if method.has_angles and run.fixed_step == 0.0:
        usable &= ~(method.findings[0] > 0.0)

    cut = lanes & usable & (share < 1.0)
    run.t_end = where(cut, minimum(multiply_add(share, run.dt, run.t), run.t_end), run.t_end)
    method.share = where(cut, (run.t_end - run.t) / run.dt, 1.0)
    run.dt = run.t_end - run.t
    _sum_terms(run, method, lanes)
    error = _check_end(run, lanes)
    # With no error to speak of, the next step is tried much longer.
    run.error = where(lanes, where(error <= 1.0, 0.0, error), run.error)
    if run.detects_stiffness:
        run.limited = (cut & _is_limited(run, method)) | (~lanes & run.limited)
        run.linear_limited &= ~cut

    given_up = lanes & (~usable | (run.rejected & ~(error <= 1.0)))
    if any_lane(given_up):
        run.series_wait = where(given_up, EXPLICIT_STEPS, run.series_wait)
        run.moving &= ~given_up
        run.stale |= given_up


@compiled
def interpolate(run: Run, method: Taylor) -> None:
    """Scale the terms to the step that was taken."""
    n, scale = len(run.x), method.share
    for power in range(1, max(run.degree, run.linear_degree) + 1):
        for i in range(n if power <= run.degree else run.linear_count):
            run.dense[power * n + i] *= scale
        scale *= method.share

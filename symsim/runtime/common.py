"""Small steps that several parts of the engine share."""

from codegen.native.lanes import EPSILON, Lanes, Mask, inf, maximum, multiply_add, spread, where
from codegen.native.memory import Rows, strips
from codegen.native.routine import compiled
from symsim.runtime import status
from symsim.runtime.state import Run


@compiled
def set_time(run: Run, t: Lanes) -> None:
    run.frame.t = t
    if run.history.delays:
        run.parts.look_back(run)


@compiled
def derivatives(run: Run, t: Lanes, x: Rows, out: Rows) -> None:
    set_time(run, t)
    run.model.derivatives(run.frame, x, out)


@compiled
def copy(source: Rows, target: Rows) -> None:
    for i in strips(len(target)):
        target[i] = source[i]


@compiled
def copy_where(mask: Mask, source: Rows, target: Rows) -> None:
    for i in strips(len(target)):
        target[i] = where(mask, source[i], target[i])


@compiled
def fill(rows: Rows, value: float) -> None:
    for i in strips(len(rows)):
        rows[i] = value


@compiled
def slack(run: Run, t: Lanes) -> Lanes:
    """How far apart two times near `t` can be and still be one instant."""
    return maximum(32 * EPSILON * t, run.timeline.slack)


@compiled
def tolerance(run: Run, before: Lanes, after: Lanes) -> Lanes:
    return multiply_add(maximum(abs(before), abs(after)), run.rtol, run.frame.atol)


@compiled
def fail(run: Run, mask: Mask, code: Lanes, culprit: Lanes) -> None:
    failing = mask & run.running
    run.status = where(failing, code, run.status)
    run.culprit = where(failing, culprit, run.culprit)
    run.running &= ~failing
    run.moving &= ~failing
    run.due &= ~failing


@compiled
def are_finite(run: Run, rows: Rows) -> Mask:
    nothing = spread(0.0, run.t)
    for i in range(len(rows)):
        nothing = multiply_add(rows[i], 0.0, nothing)
    return nothing == 0.0


@compiled
def fail_unless_finite(run: Run, mask: Mask, rows: Rows, first_culprit: int) -> None:
    for i in range(len(rows)):
        value = rows[i]
        code = where(value != value, status.NOT_A_NUMBER, status.DIVERGED)
        fail(run, mask & ~(abs(value) < inf), code, first_culprit + i)


@compiled
def polynomial_at(run: Run, i: int, power: int, theta: Lanes) -> Lanes:
    """`state_at`, where the degree is known."""
    dense, n = run.dense, len(run.x)
    value = dense[power * n + i]
    while power > 1:
        power -= 1
        value = multiply_add(value, theta, dense[power * n + i])
    return multiply_add(value, theta, run.x[i])


@compiled
def state_at(run: Run, i: int, theta: Lanes) -> Lanes:
    """State `i` at the fraction `theta` of the step, from the dense output."""
    return polynomial_at(run, i, run.linear_degree if i < run.linear_count else run.degree, theta)


@compiled
def slope_at(run: Run, i: int, theta: Lanes) -> Lanes:
    """The derivative of `state_at` with respect to `theta`."""
    dense, n = run.dense, len(run.x)
    power = run.linear_degree if i < run.linear_count else run.degree
    value = power * dense[power * n + i]
    while power > 1:
        power -= 1
        value = multiply_add(value, theta, power * dense[power * n + i])
    return value


@compiled
def states_at(run: Run, theta: Lanes, out: Rows) -> None:
    for i in strips(run.linear_count):
        out[i] = polynomial_at(run, i, run.linear_degree, theta)
    for i in strips(run.linear_count, len(run.x)):
        out[i] = polynomial_at(run, i, run.degree, theta)

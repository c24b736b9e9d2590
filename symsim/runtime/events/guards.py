"""Guards: finding the first zero crossing in a step."""

from codegen.native.lanes import (
    Lanes,
    Mask,
    any_lane,
    inf,
    maximum,
    minimum,
    sign,
    spread,
    where,
)
from codegen.native.memory import Rows
from codegen.native.routine import compiled
from symsim.runtime.events.probes import (
    control_points,
    fit_error,
    is_monotonic,
    probe,
    resolution,
    uncertainty,
)
from symsim.runtime.events.stalls import STALL
from symsim.runtime.state import Run


@compiled
def _has_crossed(run: Run, i: int, at: Rows) -> Mask:
    """Just past zero counts only while the guard is still heading that way."""
    side, value = run.frame.held[i], at[3 * i] - run.watch.origin[i]
    leaving = ~(side * at[3 * i + 1] > 0.0) | (side * value < -at[3 * i + 2])
    return ((side * value < 0.0) & leaving) | ((side == 0.0) & (abs(value) > 0.0))


@compiled
def judge_guards(run: Run, span: Lanes) -> tuple[Mask, Mask]:
    """Whether the probes rule out any hidden crossing, and whether the right one shows one."""
    watch = run.watch
    resolved, crossing = spread(True, span), spread(False, span)
    for i in range(watch.guards):
        if not any_lane(watch.right[3 * i] == watch.right[3 * i]):  # It does not matter now.
            watch.pending[i] = 0.0
            continue
        a, b, c, d = control_points(watch, i, span)
        origin, side = watch.origin[i], run.frame.held[i]
        low = minimum(minimum(a, b), minimum(c, d)) - origin
        high = maximum(maximum(a, b), maximum(c, d)) - origin
        margin, noise = 4.0 * fit_error(watch, i, span), uncertainty(watch, i)
        lost_in_noise = maximum(high, -low) + margin <= noise
        clear = ((side > 0.0) & (low > margin)) | ((side < 0.0) & (high < -margin))
        undefined = ~(margin < inf)
        resolved &= lost_in_noise | clear | undefined | is_monotonic(a, b, c, d, margin - noise)
        pending = _has_crossed(run, i, watch.right) & ~lost_in_noise
        watch.pending[i] = where(pending, 1.0, 0.0)
        crossing |= pending
    return resolved, crossing


@compiled
def _aim(run: Run, theta: Lanes, at: Rows) -> tuple[Mask, Lanes]:
    """Whether a pending guard has crossed at a probe, and Newton's guess for the first zero."""
    watch = run.watch
    crossed, guess = spread(False, theta), spread(inf, theta)
    for i in range(watch.guards):
        pending = watch.pending[i] > 0.0
        crossed |= pending & _has_crossed(run, i, at)
        zero = theta - (at[3 * i] - watch.origin[i]) / (at[3 * i + 1] * run.dt)
        guess = where(pending & (zero < guess), zero, guess)
    return crossed, guess


@compiled
def locate(run: Run, searching: Mask, start: Lanes, end: Lanes) -> Lanes:
    """The fraction of the step just past the first crossing between `start` and `end`."""
    watch = run.watch
    low, high, width = start, end, resolution(run, end)
    nudge, tries = 0.5 * width, 0
    # From the left, so that a guard which leaves zero at once is found at once.
    crossed, guess = _aim(run, start, watch.left)
    crossed = spread(False, start)
    while any_lane(searching):
        # A little past the guess, so that the bracket closes from both sides.
        guess = maximum(guess, low) + where(crossed, -nudge, nudge)
        trusted = (guess > low) & (guess < high) & (tries < 16)
        theta = where(trusted, guess, 0.5 * (low + high))
        probe(run, theta, watch.probe)
        crossed, guess = _aim(run, theta, watch.probe)
        low = where(searching & ~crossed, theta, low)
        high = where(searching & crossed, theta, high)
        nudge = where(abs(guess - theta) <= nudge, 2.0 * nudge, nudge)
        # Near time 0, a crossing early in the interval can be told apart more finely than its end.
        finer = minimum(4.0 * resolution(run, high) / width, 1.0)
        width, nudge = finer * width, finer * nudge
        searching &= high - low > 2.0 * width
        tries += 1
    return high


@compiled
def has_left_zero(run: Run) -> Mask:
    """Whether a guard that is about to cross has been clear of zero since it last did."""
    watch, found = run.watch, spread(False, run.t)
    for i in range(watch.guards):
        reach = maximum(watch.excursion[i], abs(watch.left[3 * i] - watch.origin[i]))
        found |= (watch.pending[i] > 0.0) & ~(reach <= STALL * watch.left[3 * i + 2])
    return found


@compiled
def note_interval(run: Run, taken: Mask, crossing: Mask) -> None:
    """Book an interval. Where it ends in a crossing, the right probe is at that crossing."""
    watch, frame = run.watch, run.frame
    for i in range(watch.guards):
        side, origin, noise = frame.held[i], watch.origin[i], watch.right[3 * i + 2]
        value = watch.right[3 * i] - origin
        reach = maximum(abs(watch.left[3 * i] - origin), abs(watch.middle[3 * i] - origin))
        watch.excursion[i] = where(taken & (reach > watch.excursion[i]), reach, watch.excursion[i])
        watch.origin[i] = where(taken & (side * value > noise), 0.0, origin)
        # Guards that cannot be told from zero here cross together with the one that was found.
        crossed = crossing & (watch.pending[i] > 0.0) & (side * value <= noise)
        crossed &= (side != 0.0) | (value != 0.0)
        watch.crossed[i] = where(crossed, 1.0, watch.crossed[i])
        if run.fixed_step == 0.0:
            stalls = crossed & (watch.excursion[i] <= STALL * noise)
            run.h = where(stalls, minimum(run.h, run.dt), run.h)
        frame.arrived[i] = where(crossed, where(side == 0.0, sign(value), -side), frame.arrived[i])


@compiled
def rearm(run: Run, after: Rows) -> None:
    """Leave a guard that its event turned back, like a bouncing ball's, on the side it came from.

    It lies a rounding error past zero, and so that place becomes its zero until it moves away.
    """
    watch, frame = run.watch, run.frame
    for i in range(watch.guards):
        value, side = after[3 * i], frame.held[i]
        crossed = run.due & (watch.crossed[i] > 0.0)
        jumped = run.due & ~(abs(value - frame.before[3 * i]) <= frame.before[3 * i + 2])
        turned = crossed & ~jumped & ((side == watch.rebounds[i]) | (watch.rebounds[i] == 2))
        turned &= (side * frame.before[3 * i + 1] > 0.0) & (side * after[3 * i + 1] <= 0.0)
        frame.held[i] = frame.arrived[i] = where(turned, -side, side)
        watch.origin[i] = where(turned, value, where(crossed | jumped, 0.0, watch.origin[i]))
        watch.excursion[i] = where(crossed | jumped, 0.0, watch.excursion[i])
        watch.crossed[i] = where(run.due, 0.0, watch.crossed[i])

"""The largest value of a watched signal, also between the ends of steps."""

from codegen.native.lanes import (
    EPSILON,
    Lanes,
    Mask,
    any_lane,
    inf,
    maximum,
    minimum,
    spread,
    where,
)
from codegen.native.memory import scratch
from codegen.native.routine import compiled
from symsim.runtime.events.probes import (
    control_points,
    evaluate,
    fit_error,
    is_monotonic,
    quintic,
    uncertainty,
)
from symsim.runtime.state import Run


@compiled
def judge_peaks(run: Run, span: Lanes) -> Mask:
    """Whether the probes settle each signal's largest value in their interval."""
    watch = run.watch
    resolved = spread(True, span)
    for k in range(watch.peaks):
        i = watch.guards + k
        a, b, c, d = control_points(watch, i, span)
        error, best = fit_error(watch, i, span), maximum(run.frame.peaks[k], maximum(a, d))
        allowed = run.rtol * abs(best) + uncertainty(watch, i)
        cannot_matter = maximum(b, c) + 4.0 * error <= best + 0.1 * allowed
        one_summit = (b - a >= c - b) & (c - b >= d - c) & (error <= allowed)
        undefined = ~(error < inf) | (best != best)  # A peak that has been NaN stays so.
        resolved &= cannot_matter | one_summit | undefined | is_monotonic(a, b, c, d, 4 * error)
    return resolved


@compiled
def note_peaks(run: Run, taken: Mask, span: Lanes) -> None:
    watch, peaks = run.watch, run.frame.peaks
    coefficients = scratch(6, span)
    for k in range(watch.peaks):
        i = watch.guards + k
        best = maximum(maximum(watch.left[3 * i], watch.middle[3 * i]), watch.right[3 * i])
        rise, fall = watch.left[3 * i + 1], watch.right[3 * i + 1]
        summit = taken & (rise > 0.0) & (fall < 0.0) & (rise - fall < inf)
        if any_lane(summit):
            quintic(watch, i, span, coefficients)
            s = rise / (rise - fall)
            for _ in range(5):
                value, slope, bend = evaluate(coefficients, s)
                best = where(summit & (value > best), value, best)
                s = minimum(maximum(s - slope / bend, 0.0), 1.0)
        peaks[k] = where(taken, maximum(best, peaks[k]), peaks[k])


@compiled
def note_peaks_after_instant(run: Run) -> None:
    """A crossing is located just past zero. A signal that stops there has not passed its limit."""
    watch, peaks, before = run.watch, run.frame.peaks, run.frame.before
    located = spread(False, run.t)
    for i in range(watch.guards):
        located |= watch.crossed[i] > 0.0
    for k in range(watch.peaks):
        i = 3 * (watch.guards + k)
        value, blur = watch.left[i], before[i + 2] + 32 * EPSILON * run.t * abs(before[i + 1])
        overshot = located & (peaks[k] <= before[i]) & (peaks[k] - value <= blur)
        peaks[k] = where(run.due, where(overshot, value, maximum(value, peaks[k])), peaks[k])

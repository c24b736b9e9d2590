"""The largest value of a watched signal, also between the ends of steps."""

from codegen.native.lanes import Lanes, Mask, any_lane, inf, maximum, minimum, spread, where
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

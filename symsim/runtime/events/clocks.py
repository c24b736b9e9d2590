"""Clocks on integer time. A period is kept as a fraction, so no error builds up."""

from codegen.native.lanes import EPSILON, Lanes, floor, inf, lane_count, pick, where
from codegen.native.memory import scratch
from codegen.native.routine import compiled
from symsim.runtime import status
from symsim.runtime.common import fail
from symsim.runtime.state import Run, Timeline
from symsim.runtime.ticks import Clock

NEVER = 2**63 - 1
LAST_TICK = 9.2e18
# Half a tick and a little, so that two clocks which meet at half a tick round alike.
ROUND_UP = 0.5 + 2.0**-20


@compiled
def as_fraction(value: float) -> tuple[int, int]:
    """The first convergent within rounding error of `value`: 1/3 for 0.333... Else 0/0."""
    numerator, denominator, older_numerator, older_denominator = 1, 0, 0, 1
    rest = value
    while (rest * numerator + older_numerator + 1) * (
        rest * denominator + older_denominator
    ) < 4e18:
        whole = int(rest)
        numerator, older_numerator = whole * numerator + older_numerator, numerator
        denominator, older_denominator = whole * denominator + older_denominator, denominator
        if abs(numerator / denominator - value) <= 2 * EPSILON * value:
            return numerator, denominator
        if rest == whole:
            break
        rest = 1.0 / (rest - whole)
    return 0, 0


@compiled
def as_ticks(seconds: float, ticks_per_second: float) -> tuple[int, float]:
    """Whole ticks, and the fraction of a tick that is left."""
    ticks = seconds * ticks_per_second
    if ticks >= LAST_TICK:
        return NEVER, 0.0
    numerator, denominator = as_fraction(seconds)
    if denominator == 0 or ticks_per_second != floor(ticks_per_second):
        return int(ticks), ticks - floor(ticks)
    rate = int(ticks_per_second)
    spill = numerator * (rate % denominator)
    whole = numerator * (rate // denominator) + spill // denominator
    return whole, (spill % denominator) / denominator


@compiled
def wind(clock: Clock) -> None:
    if clock.offset + clock.count * float(clock.period) >= LAST_TICK:
        clock.next = NEVER
    else:
        spill = clock.offset_fraction + clock.count * clock.period_fraction
        clock.next = clock.offset + clock.count * clock.period + int(spill + ROUND_UP)


@compiled
def change_period(clock: Clock, seconds: float, ticks_per_second: float) -> None:
    """The tick that is already planned stays."""
    period, fraction = as_ticks(seconds, ticks_per_second)
    if period != clock.period or fraction != clock.period_fraction:
        clock.period, clock.period_fraction = period, fraction
        clock.offset, clock.offset_fraction, clock.count = clock.next, 0.0, 0


@compiled
def _set_next_tick(timeline: Timeline, lane: int, tick: int) -> None:
    timeline.next_tick[lane] = tick
    timeline.tick_time[0, lane] = inf if tick == NEVER else tick / timeline.ticks_per_second


@compiled
def start_clocks(run: Run) -> None:
    timeline, width = run.timeline, lane_count(run.t)
    rate = timeline.ticks_per_second
    for c in range(timeline.clock_count):
        too_short = ~(run.setup[2 * c + 1] * rate >= 1.0 - 4 * EPSILON)
        fail(run, too_short, status.PERIOD_TOO_SHORT, c)
    for lane in range(width):
        earliest = NEVER
        for c in range(timeline.clock_count if pick(run.running, lane) else 0):
            clock = timeline.clocks[c * width + lane]
            clock.offset, clock.offset_fraction = as_ticks(run.setup[2 * c, lane], rate)
            clock.period, clock.period_fraction = as_ticks(run.setup[2 * c + 1, lane], rate)
            clock.count = 0
            wind(clock)
            earliest = min(earliest, clock.next)
        _set_next_tick(timeline, lane, earliest)


@compiled
def fire_clocks(run: Run, horizon: Lanes) -> None:
    """Mark and wind the clocks of the next tick, in the lanes that have reached it."""
    timeline, width = run.timeline, lane_count(run.t)
    reached = scratch(1, run.t)
    reached[0] = where(run.due & (timeline.tick_time[0] <= horizon), 1.0, 0.0)
    for lane in range(width):
        if reached[0, lane]:
            earliest = NEVER
            for c in range(timeline.clock_count):
                clock = timeline.clocks[c * width + lane]
                if clock.next == timeline.next_tick[lane]:
                    run.frame.fired[c, lane] = 1.0
                    clock.count += 1
                    wind(clock)
                earliest = min(earliest, clock.next)
            _set_next_tick(timeline, lane, earliest)

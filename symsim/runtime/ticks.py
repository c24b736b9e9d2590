"""A repeating time in whole ticks, as blocks' clocks and kernels' timers both keep it."""

from codegen.native.memory import Record


class Clock(Record):
    """Ticks at ``offset + count * period``; both are whole ticks plus a fraction of one."""

    period: int
    period_fraction: float
    offset: int
    offset_fraction: float
    count: int
    next: int

"""A repeating time in whole ticks, as blocks' clocks and kernels' timers both keep it."""

from codegen.native.memory import Record
from symsim.runtime.roles import State


class Clock(Record):
    """Ticks at ``offset + count * period``; both are whole ticks plus a fraction of one."""

    period: State[int]
    period_fraction: State[float]
    offset: State[int]
    offset_fraction: State[float]
    count: State[int]
    next: State[int]

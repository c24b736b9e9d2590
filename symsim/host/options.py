"""Checks what users pass to a run or a sweep, and puts it in the form that the engine takes."""

import functools
import hashlib
import math
import numbers
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from symsim.compiler.plan import Plan
from symsim.errors import OptionError, unknown, users_line
from symsim.runtime.events.clocks import LAST_TICK, as_fraction
from symsim.runtime.solvers.tableaux import EXPLICIT

STIFF = "rodas5p"
SOLVERS = ("auto", *EXPLICIT, STIFF)
DEFAULT_RTOL, DEFAULT_ATOL = 1e-7, 1e-12
DEFAULT_INTERVALS = 1000
SMALLEST_RTOL = 1e-14
MOST_FIXED_STEPS = 1e13


def refusal(what: str, mend: str) -> OptionError:
    return OptionError(f"{what} ({users_line()}). {mend}")


def number(name: str, value: Any, least: float = 0.0, may_equal: bool = False) -> float:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if (
        not is_real
        or not math.isfinite(value)
        or value < least
        or (value == least and not may_equal)
    ):
        bound = f"{least:g} or more" if may_equal else f"more than {least:g}"
        raise refusal(f"{name} is {value!r:.60}", f"Give a finite number, {bound}.")
    return float(value)


def whole(name: str, value: Any, least: int) -> int:
    is_whole = type(value) is int or isinstance(value, np.integer)
    if not is_whole or value < least:
        raise refusal(f"{name} is {value!r:.60}", f"Give a whole number, {least} or more.")
    return int(value)


def check_solver(solver: Any) -> str:
    if solver not in SOLVERS:
        raise OptionError(str(unknown("solver", solver, SOLVERS)))
    return str(solver)


@dataclass(frozen=True)
class Settings:
    """How to solve. The same for every run of a sweep."""

    stop: float
    solver: str
    tableau: str
    rtol: float
    atol: float
    step: float  # 0 for adaptive steps.
    max_step: float

    @classmethod
    def checked(
        cls, plan: Plan, solver: str, stop: Any, rtol: Any, atol: Any, step: Any, max_step: Any
    ) -> "Settings":
        stop = number("The stop time", stop, may_equal=True)
        rtol, atol = number("rtol", rtol, SMALLEST_RTOL, may_equal=True), number("atol", atol)
        if rtol >= 1:
            raise refusal(f"rtol is {rtol:g}", "Give a share, such as 1e-6.")
        if plan.counts_ticks and stop / plan.graph.resolution >= LAST_TICK:
            longest = LAST_TICK * plan.graph.resolution
            what = f"The stop time {stop:g} s is past the {longest:.3g} s that clocks can count"
            ticks = 10 ** math.ceil(math.log10(stop / LAST_TICK))
            raise refusal(what, f"Use longer ticks: Model(resolution={ticks:g}).")
        tableau = solver if solver in EXPLICIT else "dop853" if rtol < 1e-8 else "dopri5"
        if step is None and not EXPLICIT[tableau].errors:
            raise refusal(f"The solver {solver!r} takes fixed steps", "Give step=.")
        if step is not None and solver == "auto":
            raise refusal("step= needs a named solver", "Use compile(solver='rk4'), or max_step=.")
        if max_step is None:
            # A power of two, so that a paused run seldom has to start again for a shorter one.
            is_bounded = plan.hides_features and stop > 1e-300 and step is None
            max_step = 2.0 ** math.floor(math.log2(stop / 200)) if is_bounded else math.inf
        elif max_step != math.inf:
            max_step = number("max_step", max_step, stop / MOST_FIXED_STEPS)
        step = 0.0 if step is None else number("step", step, stop / MOST_FIXED_STEPS)
        return cls(stop, solver, tableau, rtol, atol, step, max_step)


def report_times(
    stop: float, every: Any, times: Any, values_per_time: int, done: int = 0
) -> np.ndarray:
    """The first `done` multiples of `every` are left out."""
    if every is not None and times is not None:
        raise refusal("Both every= and times= are given", "Give one of them.")
    if times is not None:
        return _listed_times(stop, times, values_per_time)
    if every is None:
        check_memory(DEFAULT_INTERVALS * values_per_time, "Give every=, or record= fewer signals.")
        return np.linspace(0, stop, DEFAULT_INTERVALS + 1 if stop else 1)
    every = number("every", every)
    check_memory(stop / every * values_per_time, "Give a larger every=, or record= fewer signals.")
    counts = np.arange(done, math.floor(stop / every * (1 - 1e-13)) + 1, dtype=float)
    # As a fraction, so that the third multiple of 0.1 is 0.3.
    numerator, denominator = as_fraction(every)
    grid = counts * numerator / denominator if denominator else counts * every
    return np.append(grid, stop) if stop else grid


def _listed_times(stop: float, times: Any, values_per_time: int) -> np.ndarray:
    try:
        listed = np.array(times, float, ndmin=1)
    except (TypeError, ValueError):
        listed = np.empty(0)
    if listed.ndim > 1 or not listed.size or not np.all(np.diff(listed) >= 0):
        raise refusal("times= is not a list of rising times", "Sort them.")
    if not 0 <= listed[0] <= listed[-1] <= stop * (1 + 4e-15):
        what = f"times= goes from {listed[0]:g} to {listed[-1]:g}"
        raise refusal(what, f"Keep it between 0 and the stop time, {stop:g}.")
    check_memory(len(listed) * values_per_time, "Give fewer times, or record= fewer signals.")
    return listed


def stream_key(seed: Any) -> int:
    """A 51-bit key. Replica i uses the key plus i."""
    return _hashed(whole("seed", seed, 0))


@functools.lru_cache(maxsize=16)
def _hashed(seed: int) -> int:
    return int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:8]) >> 13


@functools.cache
def memory_limit() -> int:
    """Half of the memory of the machine, or of the container."""
    try:
        total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):
        total = 16 * 2**30
    try:
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text())) // 2
    except (OSError, ValueError):
        return total // 2


def check_memory(values: float, mend: str, what: str = "The results") -> None:
    if 8 * values > memory_limit():
        size = f"{8 * min(values, 1e300) / 1e9:,.4g} GB"
        limit = f"the limit is {memory_limit() / 1e9:.3g} GB, half of the memory"
        raise refusal(f"{what} would take {size}, and {limit}", mend)

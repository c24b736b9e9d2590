"""Timing at equal accuracy, and the table that shows it."""

import contextlib
import importlib.util
import math
import os
import time
from typing import NamedTuple
from unittest import mock

import numpy as np

TOLERANCES = 10.0 ** -np.arange(3, 13.1, 0.25)


class Timing(NamedTuple):
    name: str
    seconds: float  # For each run.
    error: float


def best_time(call, budget=1.0):
    """The shortest of at least three calls, after one to warm up."""
    call()
    times, deadline = [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def long_time(call):
    """The best time once the engine has had a second of such work, and has added what pays then."""
    call()
    deadline = time.perf_counter() + 1.5
    while time.perf_counter() < deadline:
        call()
    return best_time(call)


@contextlib.contextmanager
def one_core():
    """Hold every thread to one core: JAX starts more, whatever its flags say."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)

    def pin(allowed):
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(int(thread), allowed)

    pin({min(cores)})
    try:
        yield
    finally:
        pin(cores)


@contextlib.contextmanager
def as_in_work(is_long):
    """symsim as in a short study, or as in one that has repaid an engine for its model alone."""
    from symsim.host import special

    after = 0.0 if is_long else math.inf
    with mock.patch.multiple(special, LOOK_AFTER=after, COMPILE_AFTER=after, SHORTEST_CALL=0.0):
        yield


def short_and_long(timing, *arguments):
    """Both timings, the one of long work first."""
    with as_in_work(is_long=False):
        short = timing(*arguments)
    with as_in_work(is_long=True):
        long = timing(*arguments)
    return long._replace(name=f"{long.name}, specialised"), short


def at_accuracy(name, solve, exact, allowed, tolerances=TOLERANCES):
    """Time `solve(tolerance)` at the loosest tolerance whose largest error is `allowed`."""
    with one_core():
        for tolerance in tolerances:
            error = np.abs(np.asarray(solve(tolerance)) - exact).max()
            if error <= allowed:
                seconds = best_time(lambda tolerance=tolerance: solve(tolerance))
                return Timing(name, seconds / len(exact), error)
    return Timing(f"{name}, never accurate enough", math.inf, error)


def fastest(timings):
    return min(timings, key=lambda timing: timing.seconds)


def installed(package):
    if importlib.util.find_spec(package) is None:
        print(f"  {package} is not installed: pip install '.[benchmarks]'")
        return False
    return True


def show(title, ours, peers):
    print(f"\n{title}\n  {'':42}{'per run':>13}{'error':>10}{'ratio':>10}")
    for name, seconds, error in [ours, *peers]:
        print(f"  {name:42}{seconds * 1e6:10,.2f} µs{error:10.1e}{seconds / ours.seconds:10,.2f}")

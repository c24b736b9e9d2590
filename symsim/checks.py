"""Checks of the numbers that users give, and of whether a job fits in memory."""

import functools
import math
import numbers
import os
from pathlib import Path
from typing import Any

import numpy as np

from symsim.errors import mistake, refusal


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


def whole_number(what: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise mistake(f"{what} is {value!r:.60}", f"Give a whole number from {least} to {most:,}.")
    return int(value)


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

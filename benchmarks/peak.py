"""The processor's arithmetic limit: multiply-adds on full registers that wait for nothing."""

import functools
from pathlib import Path

from benchmarks.measure import best_time, one_core
from codegen.native import library
from codegen.native.lanes import Lanes, multiply_add
from codegen.native.memory import Struct
from codegen.native.routine import compiled
from codegen.native.target import this_machine

TURNS = 100_000


class Values(Struct):
    factor: Lanes
    total: Lanes


@compiled
def _multiply_and_add(values: Values) -> None:
    factor = values.factor
    a, b, c = factor + 1.0, factor + 2.0, factor + 3.0
    for _ in range(TURNS):
        a = multiply_add(a, factor, factor)
        b = multiply_add(b, factor, factor)
        c = multiply_add(c, factor, factor)
    values.total = a + b + c


@functools.cache
def seconds_per_operation():
    """On one number."""
    width = this_machine().sweep_width
    (entry,) = library.load([_multiply_and_add], width, Path(__file__).read_text("utf-8"))
    with one_core():
        return best_time(functools.partial(entry, Values(width, factor=0.5))) / (3 * TURNS * width)

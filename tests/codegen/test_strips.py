"""Loops that take several rows of one run at once."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from codegen.native import library
from codegen.native.backend import linker
from codegen.native.backend.direct.trees import UnsupportedError
from codegen.native.memory import Rows
from codegen.native.module import import_source
from codegen.native.target import this_machine

HEAD = """
from codegen.native.lanes import Lanes, Mask, maximum, minimum, spread, where
from codegen.native.memory import Floats, Ints, Rows, Struct, strips
from codegen.native.routine import compiled

class Data(Struct):
    first: int
    stop: int
    high: Lanes
    low: Lanes
    flag: Lanes
    some: Mask
    every: Mask
    x: Rows
    out: Rows
    listed: Ints
    numbers: Floats

@compiled
def work(d: Data):
"""
BODY = """
    high, low, flag = spread(-9.0, d.high), spread(9.0, d.high), spread(5.0, d.high)
    some, every = high > 0.0, high < 0.0
    for i in strips(d.first, d.stop):
        x = d.x[i]
        d.out[i] += x * d.numbers[i] + d.x[3 * i + 1]
        d.out[100 + 2 * i] = d.x[499 - i] - d.x[d.listed[i]]
        d.out[300 + d.listed[i]] = d.x[5 * i]
        high = maximum(high, -x)
        low = minimum(low, x)
        flag = where(x > 1.98, 2.0, flag)
        some |= x < 1.02
        every &= x > 1.01
    d.high, d.low, d.flag, d.some, d.every = high, low, flag, some, every
"""


def test_strips_of_any_length_do_what_python_does_and_touch_no_other_row():
    module, rng = import_source(HEAD + BODY), np.random.default_rng(1)
    (entry,) = library.load([module.work], 1, HEAD + BODY, in_strips=True)
    for stop in range(100):
        x, numbers, first = rng.uniform(1, 2, (500, 1)), rng.normal(size=100), rng.integers(12)
        x[rng.integers(500)] = np.nan
        listed = rng.permutation(100) if stop % 2 else np.roll(np.arange(100), 20)
        given = {"first": first, "stop": stop, "x": Rows(x), "listed": listed, "numbers": numbers}
        ours, plain = (module.Data(1, out=Rows(np.ones((400, 1))), **given) for _ in range(2))
        entry(ours)
        module.work(plain)
        assert_array_equal(ours.out.values, plain.out.values)
        for name in ("high", "low", "flag", "some", "every"):
            assert_array_equal(getattr(ours, name), getattr(plain, name))


def test_only_code_in_strips_has_vectors():
    work, width = import_source(HEAD + BODY).work, this_machine().register_width
    vector = f"fmul <{width} x double>"
    assert vector in str(linker.linked([work], 1, "entry", strips=[width]))
    assert vector not in str(linker.linked([work], 1, "entry"))


@pytest.mark.parametrize(
    "turn", ["a += d.x[i]", "a = where(d.x[i] > 0.0, d.x[i], a)", "a = d.x[i] = maximum(a, d.x[i])"]
)
def test_what_depends_on_the_order_of_the_rows_is_refused(turn):
    body = f"    a = d.low\n    for i in strips(d.stop):\n        {turn}\n    d.low = a\n"
    with pytest.raises(UnsupportedError, match="a depends on the order"):
        library.load([import_source(HEAD + body).work], 1, body, in_strips=True)

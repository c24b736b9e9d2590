"""Operators and functions on each class of number, against the same function run by CPython."""

import math
import warnings

import numpy as np
import pytest

import symsim as ss

SIZES = np.array([0.0, 1.0, 3.0, -2.0, 100.0, 0.75, -2.5, 300.0])
KINDS = 8


def number(kind, size):
    if kind == 0:
        return float(size) > 0
    if kind == 1:
        return int(size)
    if kind == 2:
        return float(size)
    if kind == 3:
        return size > 0
    if kind == 4:
        return np.uint8(np.int64(size))
    if kind == 5:
        return np.int16(size)
    return np.float32(size) if kind == 6 else size


def seen(x):
    """A float that also depends on the class of x."""
    wrapped = float((x + x) * 101 + 1 / 3)
    return wrapped if abs(wrapped) < 1e15 else 1e15 if wrapped == wrapped else -1.5


def arithmetic(which, a, b):
    if which == 0:
        return a + b
    if which == 1:
        return a - b
    if which == 2:
        return a * b
    if which == 3:
        return a / b
    return a // b if which == 4 else a % b


def bits_and_order(which, a, b):
    if which == 0:
        return a & b
    if which == 1:
        return a >> b
    if which == 2:
        return a << b % 9
    if which == 3:
        return a < b
    return a == b if which == 4 else max(a, b)


def functions(which, a, b):
    if which == 0:
        return -a if b else ~a
    if which == 1:
        return abs(a) if b else round(a)
    if which == 2:
        return math.sqrt(a) if b else math.log(a)
    if which == 3:
        return float(a) ** b
    return np.uint8(a * 1 if b else 0) if which == 4 else np.maximum(a, b)


def chosen(function, case):
    which, i, j, x, y = case % 6, case // 6 % 8, case // 48 % 8, case // 384 % 8, case // 3072
    return seen(function(which, number(i, SIZES[x]), number(j, SIZES[y])))


def in_python(function, case):
    with warnings.catch_warnings(action="ignore"):
        try:
            return chosen(function, case)
        except (ArithmeticError, TypeError, ValueError):
            return math.nan


@pytest.mark.parametrize("function", [arithmetic, bits_and_order, functions])
def test_every_pair_of_classes_gives_pythons_value_or_its_error(function):
    m = ss.Model()
    cpu, case = m.add("cpu", ss.Kernel()), m.param("case", 0.0)
    out = cpu.output("out")
    cpu.task(releases=[0])(lambda rt: rt.write(out, chosen(function, int(case))))
    m.metric("found", ss.final(out))
    cases = np.arange(6 * KINDS**2 * len(SIZES) ** 2)
    with warnings.catch_warnings(action="ignore"):
        found = m.compile().sweep(1.0, grid={"case": cases})["found"].values
    expected = np.array([in_python(function, case) for case in cases.tolist()])
    wrong = ~np.isclose(found, expected, rtol=1e-14, atol=0, equal_nan=True)
    wrong &= ~np.isclose(found, expected, rtol=3e-7) | (function is not functions)
    parts = np.unravel_index(cases[wrong], (8, 8, 8, 8, 6))[::-1]
    assert not wrong.any(), np.column_stack([*parts, found[wrong], expected[wrong]])[::7][:30]
    assert 0.02 < np.isnan(expected).mean() < 0.6


def lists(rt, out):
    window, counts, late = [0] * 3, [], None
    for k in range(5):
        window[k % 3] += 0.25 * k
        counts.append(np.uint8(100) * np.uint8(k))
        yield rt.execute(1)
        late = window[k % 3] if k > 2 else None
        rt.log(out, sum(window) + max(counts) + (late == None) + len(counts[1:]))  # noqa: E711
    counts.insert(0, counts.pop())
    rt.log(out, sum(counts))
    rt.log(out, sorted(window)[-1] + (0.5 in window) + (3 in range(k)) + np.array(window).sum())
    for i, (a, b) in enumerate(zip(reversed(window), (1, 2.5, True), strict=True), start=1):
        rt.log(out, i * a // b if 0 < a <= 1 else min(a, b, i))


def rounds(rt, out):
    for x in (1.115, 2.675, 0.125, -0.285, 1250.0):
        for digits in reversed(range(-2, 3, 2)):
            rt.log(out, round(x, digits) + 1e-3 * round(np.float64(x), digits))
    rt.log(out, math.isclose(0.1 + 0.2, 0.3) + math.log(8, 2) + math.hypot(1, 2, 2) + 2 ** -k_of(3))
    digest = 0xCBF29CE484222325
    for byte in (1, 200):
        digest = ((digest ^ byte) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
    rt.log(out, digest % 1000)
    z = complex(1, 2) * 1j
    yield rt.execute(1)
    rt.log(out, z.real + abs(z) + divmod(-7, 2)[0])


def k_of(k):
    return k


def halve(values):
    values *= 0.5


def arrays(rt, out):
    small, single = np.array([200, 100], np.uint8), np.ones(2, np.float32) / 3
    rt.log(out, (small + 100)[0] + 0.5 * (small * np.int64(2))[0])
    rt.log(out, (single * 0.1)[0])
    rt.log(out, (single * small.astype(np.int32))[0])
    small[1:] += 200
    rt.log(out, small[1] + (small > 300).any() + (small // 7)[0])
    yield rt.execute(1)
    halve(single)
    rt.log(out, (small >> 3)[0] + single[1] + max(range(3)) + np.asarray(0.5) * 2)
    rt.log(out, np.float32(1.5).view(np.uint32) + np.clip(small, 0, 300)[0] * 2)
    first, second = small
    rt.log(out, second - first)


class Recorder:
    def __init__(self):
        self.values = []

    def execute(self, seconds):
        pass

    def log(self, _, value):
        self.values.append(float(value))


@pytest.mark.parametrize("task", [lists, rounds, arrays])
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_task_gives_what_it_gives_in_python_also_when_saved_at_each_yield(task, tmp_path):
    list(task(rt := Recorder(), None))
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    cpu.task(releases=[0], args={"out": cpu.log("out")})(task)
    sim = m.compile()
    run = sim.start()
    for pause in np.arange(0.5, 6):
        run.advance(pause)
        run.save(tmp_path / "run.json")
        run = sim.restore(tmp_path / "run.json")
    np.testing.assert_allclose(run.result().logs["cpu.out"], rt.values, rtol=1e-15)


def test_a_python_integer_that_does_not_fit_the_array_it_joins_is_an_error():
    def joins(rt, out):
        size = 300
        rt.log(out, np.r_[np.zeros(1, np.uint8), size][1])

    with pytest.raises(OverflowError):
        joins(Recorder(), None)
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    cpu.task(releases=[0], args={"out": cpu.log("out")})(joins)
    with pytest.raises(ss.SimulationError, match=r"OverflowError.*np\.r_"):
        m.compile().run(1.0)

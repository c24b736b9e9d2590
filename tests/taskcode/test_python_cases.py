"""Small tasks in which compiled code could easily differ from Python."""

import inspect
import math

import numpy as np
import pytest

import symsim as ss

BOTH = pytest.mark.parametrize("jit", [True, False])
IS_ON = True
TABLE = np.arange(3.0)


def logged(task, state, jobs=1, jit=True):
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    cpu.task(period=1.0, state=state, args={"out": cpu.log("out")})(task)
    return m.compile(jit=jit).run(jobs - 0.25).logs["cpu.out"].tolist()


def place_of_fault(function):
    lines, first = inspect.getsourcelines(function)
    number = next(n for n, line in enumerate(lines, first) if "# fails" in line)
    return f"test_python_cases.py:{number})"


def updates_state_after_an_unused_draw(rt, s, out):
    rt.random.normal(0.0, 1.0, 2)
    s.x += 1.0
    rt.log(out, s.x[0])


def updates_state_after_a_comprehension(rt, s, out):
    halves = [k / 2 for k in range(3)]
    s.x += halves[2]
    rt.log(out, s.x[0])


def reuses_a_name_in_a_generator_expression(rt, s, out):
    k = 5 + rt.now
    yield rt.execute(0.125)
    rt.log(out, k + sum(k for k in range(3)))


def measure(rt, is_ready):
    yield rt.execute(0.125)
    if is_ready:
        return 5.0


def gets_a_number_and_then_none(rt, s, out):
    for attempt in range(2):
        value = yield from measure(rt, attempt == 0)
        rt.log(out, -1 if value is None else value)


def subtracts_counts_that_wrap(rt, s, out):
    rt.log(out, s.count - s.previous)


def adds_captured_booleans(rt, s, out):
    rt.log(out, IS_ON + IS_ON)


def joins_arrays(rt, s, out):
    for value in np.concatenate([s.a, s.b]):
        rt.log(out, value)
    for value in np.hstack([1.0, s.b]):
        rt.log(out, value)
    for value in np.r_[s.b, s.a]:
        rt.log(out, value)
    rt.log(out, np.r_[s.a, s.b].sum() + np.c_[s.a, s.a].T.shape[0] + np.r_[s.a, 1][1:].size)


def matches_a_number(rt, s, out):
    match int(rt.now):
        case 0:
            rt.log(out, 10)
        case 1 | 3:
            rt.log(out, 20)
        case other:
            rt.log(out, other)


def counts_in_four_bits(rt, s, out):
    s.n = (s.n + 1) & 0xF  # fails
    rt.log(out, s.n)


# Each has a task, its state, the number of jobs, and what they log.
VALUES = [
    (updates_state_after_an_unused_draw, {"x": np.zeros(2)}, 4, [1, 2, 3, 4]),
    (updates_state_after_a_comprehension, {"x": np.zeros(2)}, 4, [1, 2, 3, 4]),
    (reuses_a_name_in_a_generator_expression, {"x": 0.0}, 2, [8, 9]),
    (gets_a_number_and_then_none, {"x": 0.0}, 2, [5, -1, 5, -1]),
    (subtracts_counts_that_wrap, {"count": np.uint16(4), "previous": np.uint16(65530)}, 1, [10]),
    (adds_captured_booleans, {"x": 0.0}, 1, [2]),
    (
        joins_arrays,
        {"a": np.array([2.0, 3]), "b": np.array([4.0])},
        1,
        [2, 3, 4, 1, 4, 4, 2, 3, 13],
    ),
    (matches_a_number, {"x": 0.0}, 4, [10, 20, 2, 20]),
    (counts_in_four_bits, {"n": np.int64(14)}, 3, [15, 0, 1]),
]


@BOTH
@pytest.mark.parametrize(
    ("task", "state", "jobs", "expected"), VALUES, ids=[row[0].__name__ for row in VALUES]
)
def test_a_task_gives_what_python_gives(task, state, jobs, expected, jit):
    assert logged(task, state, jobs, jit) == expected


def gain_of(is_tuned):
    if is_tuned:
        gain = 7.0
    return gain  # fails


def reads_an_unassigned_local(rt, s, out):
    rt.log(out, gain_of(s.x > 0))


def gain_in_time(rt, is_tuned):
    if is_tuned:
        gain = 7.0
    yield rt.execute(0.125)
    return gain  # fails


def reads_a_local_of_an_earlier_call(rt, s, out):
    for attempt in range(2):
        gain = yield from gain_in_time(rt, attempt == 0)
        rt.log(out, gain)


def truncates(rt, s, out):
    rt.log(out, int(s.x))  # fails


def compares_a_root(rt, s, out):
    rt.log(out, math.sqrt(s.x) > 1)  # fails


def reads_a_flat_index(rt, s, out):
    rt.log(out, TABLE.flat[int(s.x)])  # fails


# Each has a task, its state `x`, what Python raises, and the function in which it does so.
ERRORS = [
    (reads_an_unassigned_local, 0.0, "UnboundLocalError", gain_of),
    (reads_a_local_of_an_earlier_call, 0.0, "UnboundLocalError", gain_in_time),
    (truncates, math.nan, "ValueError", truncates),
    (truncates, math.inf, "OverflowError", truncates),
    (compares_a_root, -3.0, "ValueError", compares_a_root),
    (reads_a_flat_index, 3.0, "IndexError", reads_a_flat_index),
    (reads_a_flat_index, 1e9, "IndexError", reads_a_flat_index),
]


@BOTH
@pytest.mark.parametrize(
    ("task", "x", "name", "culprit"), ERRORS, ids=[f"{row[0].__name__}-{row[1]}" for row in ERRORS]
)
def test_a_task_fails_where_python_does(task, x, name, culprit, jit):
    with pytest.raises(ss.SimulationError, match=name) as caught:
        logged(task, {"x": x}, jit=jit)
    assert place_of_fault(culprit) in str(caught.value)


def floors(rt, s, out):
    rt.log(out, math.floor(s.x))  # fails


def test_an_integer_beyond_64_bits_is_an_error():
    assert logged(floors, {"x": -9e18}) == [-9e18]
    with pytest.raises(ss.SimulationError) as caught:
        logged(floors, {"x": 3e19})
    assert place_of_fault(floors) in str(caught.value)


def test_a_bit_operation_on_a_float_state_says_how_to_declare_an_integer():
    with pytest.raises(ss.SymsimError, match=r"np\.int64\(0\)") as caught:
        logged(counts_in_four_bits, {"n": 0})
    assert place_of_fault(counts_in_four_bits) in str(caught.value)
    assert "numba" not in str(caught.value)


@BOTH
def test_an_output_is_written_by_its_name(jit):
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    cpu.output("other")
    cpu.output("u")

    @cpu.task(period=1.0)
    def control(rt):
        rt.write("u", 2 + rt.now)

    r = m.compile(jit=jit).run(1.5, times=[0.5, 1.5])
    assert r["cpu.u"].tolist() == [2, 3]
    assert r["cpu.other"].tolist() == [0, 0]

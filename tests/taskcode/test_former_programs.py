"""What release 0.1.0 ran, and what random programs have found, as CPython has it."""

import math

import numpy as np
import pytest

import symsim as ss
from tests.taskcode.python_oracle import Context, run_task
from tests.taskcode.test_python_cases import BOTH, logged

IDLE, BUSY = 0, 1
BYTES = np.array([2, 16, 200], np.uint8)
GAINS = [1.0, 2.0, 3.0]


def iterates_in_memory(rt, s, out):
    a = np.arange(6.0).reshape(2, 3)
    for x in np.nditer(a.T[::-1]):
        rt.log(out, x)
        a[1, 2] += 1
    for x, y in np.nditer((a.T, a[0, :2])):
        rt.log(out, math.sqrt(x) + 10 * y if x > 1 else float(y))


def compares_and_picks(rt, s, out):
    mode = BUSY if rt.now else IDLE
    rt.log(out, (mode is IDLE) + 2 * (mode is not BUSY) + 4 * (rt.now is IDLE))
    both, which = (np.ones(2), 5), 1
    yield rt.execute(0.25)
    rt.log(out, both[which])
    which = 0
    rt.log(out, both[which][1])


def has_half_floats(rt, s, out):
    root = np.sqrt(BYTES[0])
    yield rt.execute(0.25)
    rt.log(out, root * 0.1 + 3)
    rt.log(out, root * 1e-6)
    rt.log(out, np.sqrt(BYTES)[2])
    rt.log(out, np.exp(BYTES[1]) == math.inf)


def divides_and_changes_constants(rt, s, out):
    a, b = np.r_[1.0, -1.0], GAINS[1:]
    a[1] -= 6
    b[0] += 1
    rt.log(out, 1.0 // 0.1 + (a // 0.1)[1] + b[0])
    rt.log(out, np.isnan((a[0] * math.inf) // 64.0))
    if True:
        return
    for x in [a[0], 2]:
        yield rt.execute(0.25)
        rt.log(out, x)


@BOTH
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "task", [iterates_in_memory, compares_and_picks, has_half_floats, divides_and_changes_constants]
)
def test_it_gives_what_cpython_gives(task, jit):
    run_task(task, {}, rt := Context(), jobs=2, period=1.0)
    assert logged(task, {"x": 0.0}, 2, jit) == [value for _, value in rt.values]


def divides_in_a_guard(rt, s, out):
    match s.x:
        case 1.0:
            pass
        case 0.0 if 1 / s.x > 0:
            pass


def test_an_error_in_a_guard_names_its_case():
    line = divides_in_a_guard.__code__.co_firstlineno + 4
    with pytest.raises(ss.SimulationError, match=rf"test_former_programs.py:{line}\)"):
        logged(divides_in_a_guard, {"x": 0.0}, jit=False)

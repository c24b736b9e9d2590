"""The state of a task in ``record=``."""

import enum
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symsim as ss
from symsim import blocks

TIMES = [0.0, 0.039, 0.04, 0.099, 0.1, 0.14, 0.2]
FIELDS = ["total", "history", "grid", "count", "is_odd", "mode", "least", "unused", "start"]
NAMES = [f"cpu.control.{name}" for name in FIELDS]


class Mode(enum.Enum):
    IDLE = 3
    BUSY = 7


def loop():
    m = ss.Model("loop")
    K = m.param("K", 2.0)
    plant = m.add("plant", blocks.Integrator())
    cpu = m.add("cpu", ss.Kernel())
    m.connect(u := cpu.output("u"), plant)
    m.metric("end", ss.final(plant))
    state = {"total": 0.0, "history": np.zeros(2), "grid": np.eye(2), "count": np.uint8(254)}
    state |= {"is_odd": False, "mode": Mode.IDLE, "least": math.inf, "unused": 5, "start": 2 * K}

    @cpu.task(period=0.1, state=state)
    def control(rt, s):
        error = 1 - rt.read(plant)
        s.total += 0.1 * error
        s.mode = Mode.BUSY
        yield rt.execute(0.04)
        rt.write(u, K * error + s.total)
        s.mode, s.is_odd, s.least = Mode.IDLE, not s.is_odd, min(s.least, error)
        s.history = np.array([error, s.history[0]])
        s.grid[0, 1] += 1
        s.count += 1
        if s.is_odd:
            return
        s.start = 0.0

    return m


@pytest.fixture(scope="module")
def plain():
    return loop().compile(jit=False)


@pytest.mark.parametrize("jit", [False, True])
def test_each_field_changes_when_the_task_changes_it(jit):
    r = loop().compile(jit=jit).run(0.2, times=TIMES, record=["plant", *NAMES])
    second = 1 - 0.06 * 2.1
    third = second - 0.04 * 2.1 - 0.06 * (2.1 * second + 0.1)
    total, history, grid, count, is_odd, mode, least, unused, start = (r[each] for each in NAMES)
    assert_allclose(total, 0.1 * np.cumsum([1, 0, 0, 0, second, 0, third]))
    assert_allclose(history, [[0, 0]] * 2 + [[1, 0]] * 3 + [[second, 1]] * 2)
    assert grid[:, 0, 1].tolist() == [0, 0, 1, 1, 1, 2, 2]
    assert (count.tolist(), count.dtype.kind) == ([254, 254, 255, 255, 255, 0, 0], "i")
    assert (is_odd.tolist(), is_odd.dtype) == ([0, 0, 1, 1, 1, 0, 0], bool)
    assert mode.tolist() == [7, 7, 3, 3, 7, 3, 7]
    assert_allclose(least, [math.inf] * 2 + [1] * 3 + [second] * 2)
    assert unused.tolist() == [5] * 7
    assert start.tolist() == [4] * 5 + [0] * 2


def test_a_run_that_names_no_state_has_none(plain):
    before = list(plain.run(0.2))
    assert plain.run(0.2, record="cpu.control.history[1]")["cpu.control.history[1]"][-1] == 1
    assert list(plain.run(0.2)) == before
    assert not [name for name in before if "control" in name]


def test_a_sweep_its_store_and_its_replay_equal_single_runs(plain, tmp_path):
    options = {"times": TIMES, "record": NAMES[:2]}
    study = plain.sweep(0.2, grid={"K": [1.0, 3.0]}, store=tmp_path / "study", **options)
    single, again = plain.run(0.2, params={"K": 3.0}, **options), plain.replay(study, {"K": 3.0})
    for name in NAMES[:2]:
        assert_array_equal(study[name].sel(K=3.0), single[name])
    assert again[NAMES[0]][-1] == single[NAMES[0]][-1]
    assert "plant" in again
    single.save(tmp_path / "result.npz")
    assert_array_equal(ss.Result.load(tmp_path / "result.npz")[NAMES[1]], single[NAMES[1]])


def test_a_run_goes_on_from_a_pause_and_from_its_file(plain, tmp_path):
    options = {"times": TIMES, "record": NAMES}
    whole, run = plain.run(0.2, **options), plain.start(**options)
    run.advance(0.12)
    run.save(tmp_path / "run.json")
    study = plain.sweep(0.2, grid={"K": [2.0]}, start=run, times=[0.2], record=NAMES[:1])
    assert study[NAMES[0]].item() == whole[NAMES[0]][-1]
    restored = plain.restore(tmp_path / "run.json")
    restored.advance(0.2)
    for name in NAMES:
        assert_array_equal(restored.result()[name], whole[name])


def test_segments_helpers_and_like_subsystems():
    def spend(rt, s):
        s.n += 1
        yield rt.execute(0.25)

    def helped(rt, s):
        yield from spend(rt, s)
        s.n += 10

    def segmented(rt, segment, s):
        s.n += segment
        return 0.25 if segment == 1 else ss.FINISHED

    node, m = ss.Model("node"), ss.Model()
    cpu = node.add("cpu", ss.Kernel())
    cpu.task(period=1, priority=2, state={"n": 0})(helped)
    cpu.task(period=1, offset=0.125, priority=1, state={"n": 0}, segments=True)(segmented)
    m.add("a", node), m.add("b", node)
    names = ["a.cpu.helped.n", "b.cpu.segmented.n"]
    r = m.compile(jit=False).run(0.5, every=0.125, record=names)
    assert [r[name].tolist() for name in names] == [[1, 1, 1, 1, 11], [0, 1, 1, 3, 3]]


def test_mistakes(plain):
    with pytest.raises(ss.SymsimError, match=r"'totl'.*'cpu\.control'.*total"):
        plain.run(0.2, record=["cpu.control.totl"])
    with pytest.raises(ss.SymsimError, match="the paused run does not record"):
        plain.sweep(0.2, grid={"K": [2.0]}, start=plain.start(), times=[0.2], record=NAMES[:1])

"""The engine that is compiled for one model gives the bits of the general one."""

import numpy as np
import pytest
import sympy as sp
import xarray as xr

import symsim as ss
from codegen.native import library
from codegen.native.lanes import Lanes
from codegen.native.memory import Floats, Rows, Struct, block
from codegen.native.picture import Picture
from codegen.native.routine import compiled
from symsim import blocks
from symsim.host import special
from tests.mixed import assert_same, mixed_model
from tests.runtime.test_leaps import loop, random_case, table


@pytest.fixture
def hurry(monkeypatch):
    """Makes any work count as long. Gives a list that grows with each call of special code."""
    calls, choose = [], special.Specialiser.main_loop

    def noted(self):
        if (chosen := choose(self)) is not self._general:
            calls.append(chosen)
        return chosen

    def start():
        for name in ("LOOK_AFTER", "COMPILE_AFTER", "SHORTEST_CALL"):
            monkeypatch.setattr(special, name, 0.0)
        monkeypatch.setattr(special.Specialiser, "main_loop", noted)
        return calls

    return start


def test_a_sampled_loop_on_two_threads(hurry):
    cases = table([random_case(seed) | {"h": 0.01, "h2": 0.02} for seed in range(200)])
    cases["a00"][7] = 900.0
    general, calls = loop().sweep(1.0, cases=cases, threads=2), hurry()
    xr.testing.assert_identical(loop().sweep(1.0, cases=cases, threads=2), general)
    assert calls


def test_a_run_with_tasks_a_network_events_and_a_delay(hurry):
    sim = mixed_model(16).compile()
    general, calls = sim.run(2.0, every=0.013), hurry()
    assert_same(sim.run(2.0, every=0.013), general)
    assert calls


def test_a_run_that_slides_and_turns_stiff_changes_engines_on_the_way(hurry):
    m = ss.Model()
    x, v, fast = (m.add(name, blocks.Integrator(1.0)) for name in ("x", "v", "fast"))
    m.connect(v, x)
    m.connect(-x - 0.3 * sp.sign(v), v)
    m.connect(-3e5 * (fast + fast**3 - x), fast)
    general, calls = m.compile().run(9.0), hurry()
    assert_same(m.compile().run(9.0), general)
    assert "then" in general.solver
    assert len(set(calls)) == 2


def test_short_work_compiles_no_engine(monkeypatch):
    wishes = []
    monkeypatch.setattr(library, "load_special", lambda *arguments: wishes.append(arguments[-1]))
    monkeypatch.setattr(special, "LOOK_AFTER", 0.0)
    monkeypatch.setattr(special, "SHORTEST_CALL", 0.0)
    loop().sweep(0.5, grid={"K": np.linspace(0, 1, 64)}, threads=1)
    assert not any(wishes)


class Sums(Struct):
    count: int
    calls: int
    weights: Floats
    total: Lanes
    rows: Rows
    second: Rows


@compiled
def add_up(sums: Sums) -> None:
    sums.calls += 1
    sums.second[0] += 1.0
    for i in range(sums.count):
        sums.total += sums.weights[i] * sums.rows[i]


def sums():
    rows = Rows.zeros(2, 4)
    rows.values[:] = [[1], [10]]
    return Sums(4, count=2, weights=np.array([2.0, 3.0]), rows=rows, second=block(rows, 1, 1))


def test_rows_that_overlap_stay_so_and_all_is_copied_back():
    first, second = sums(), sums()
    picture = Picture(first, add_up, lambda kind, name: name != "calls")
    entry = library.load_special(picture, "sums", lambda: None)
    entry(second)
    entry(second)
    assert (second.calls, second.total, second.rows[1]) == (2, 2 + 3 * 11 + 2 + 3 * 12, 12)
    assert picture.holds()
    first.weights = np.array([2.0, 4.0])
    assert not picture.holds()


def test_a_field_that_code_assigns_cannot_be_fixed():
    with pytest.raises(TypeError, match=r"Sums\.calls is said to be fixed"):
        library.load_special(Picture(sums(), add_up, lambda *_: True), "sums", lambda: None)

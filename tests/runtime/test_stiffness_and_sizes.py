"""Going back from the stiff solver, and states that are too small for the absolute tolerance."""

import math
import warnings

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy.integrate import solve_ivp

import symsim as ss
from tests.models import ode


@pytest.fixture(scope="module")
def briefly_stiff():
    def rates(m, c, s, z):
        gain = sp.Piecewise((1e6, ss.t < m.param("until", 1.0)), (1, True))
        return [-2 * math.pi * s, 2 * math.pi * c, gain * (c - z - z**3)]

    return ode(rates, c=1, s=0, z=1).compile()


def test_a_linear_part_stays_exact_beside_a_briefly_stiff_state(briefly_stiff):
    r = briefly_stiff.run(10_000.0, every=0.25, progress=False)
    assert (r["c"][-1], r["s"][-1]) == approx((1, 0), abs=1e-11)
    assert r.solver == "exact and taylor, then rodas5p and back"
    # The state forgets its start, and has the period of the circle.
    settled = solve_ivp(
        lambda t, z: np.cos(2 * np.pi * t) - z - z**3, (0, 30), [0], rtol=1e-11, atol=1e-13
    )
    assert r["z"][-1] == approx(settled.y[0, -1], abs=1e-6)
    assert_allclose(r["z"][1:4] + r["z"][1:4] ** 3, r["c"][1:4], atol=1e-5)


def test_going_back_is_the_same_in_lanes_and_after_pauses(briefly_stiff, tmp_path):
    sim, ends = briefly_stiff, [0, 0.5, 3, 11, 100]
    runs = [sim.run(40.0, params={"until": until}, every=1) for until in ends]
    assert [r.solver.endswith("back") for r in runs] == [False, True, True, True, False]
    ds = sim.sweep(40.0, grid={"until": ends}, record=["z"], every=1)
    assert_array_equal(ds["z"], [r["z"] for r in runs])
    assert ds.attrs["stiff_runs"] == 4
    run = sim.start(params={"until": 3}, every=1)
    for t in (1e-4, 2, 4.3, 7, 40):
        run.advance(t)
        run.save(tmp_path / "run.json")
        run = sim.restore(tmp_path / "run.json")
    assert_array_equal(run.result()["z"], runs[2]["z"])
    assert run.result().solver == runs[2].solver


def test_a_linear_part_is_exact_again_when_its_stiffness_has_passed():
    def rates(m, c, s, z):
        return [-s, c, sp.Piecewise((1e7, ss.t < 1), (1, True)) * (c - z)]

    r = ode(rates, c=1, s=0, z=0).compile().run(5000.0, times=[500, 5000])
    assert r.solver == "exact, then rodas5p and back"
    first, last = r["c"] + 1j * r["s"]
    assert last / first == approx(np.exp(4500j), abs=1e-11)


def predators():
    return ode(lambda m, x, y: [x * (1 - y), y * (x - 1)], x=60, y=1)


def test_growth_from_below_atol_is_warned_of_and_the_advice_works():
    m = predators()
    m.when("up", ss.rises(m["x"] - 30))
    sim = m.compile()
    with pytest.warns(UserWarning, match=r"'x'.* grows large .*atol=1e-12") as caught:
        sim.run(70.0)
    assert [each.filename for each in caught] == [__file__]
    with pytest.warns(UserWarning, match=r"'x'.*atol=1e-12.* in 2 of 5 runs"):
        sim.sweep(70.0, grid={"x.x0": [2, 5, 50, 10, 60]})
    run = sim.start()
    run.advance(30.0)
    run.advance(70.0)
    with pytest.warns(UserWarning, match="atol"):
        run.result()
    with warnings.catch_warnings(action="error"):
        assert sim.run(70.0, atol=1e-35).events["up"] == approx([64.553135], abs=1e-4)


@pytest.mark.parametrize(
    ("rates", "starts"),
    [
        # A picofarad charges through a varistor, and a stiffening spring swings by a nanometre.
        (lambda m, q: 1e-12 * (sp.sin(ss.t) - q / 1e-12) ** 3, {"q": 0}),
        (lambda m, q, v: [v, -q - 1e18 * q**3], {"q": 1e-9, "v": 0}),
        (lambda m, q, c, s: [1e-11 * c**3 - 1e11 * q * abs(q), -s, c], {"q": 0, "c": 1, "s": 0}),
    ],
)
def test_a_state_that_is_tiny_throughout_is_warned_of(rates, starts):
    sim = ode(rates, **starts).compile(jit=False)
    with pytest.warns(UserWarning, match=r"'[qv]'.* stays below .*atol=1e-12"):
        sim.run(10.0, times=[10])
    with warnings.catch_warnings(action="error"):
        sim.run(10.0, times=[10], atol=1e-17)


def _push(t):
    return sp.Piecewise((1, ss.t > t), (0, True))


@pytest.mark.parametrize(
    ("rates", "starts"),
    [
        (lambda m, x, y: [-x - x**3, x * x - 2 * y], {"x": 1, "y": 0}),
        (lambda m, x, v: [v, -sp.sin(x) - 1.5 * v], {"x": 1, "v": 0}),
        (lambda m, x, y: [_push(45) - x - x**3, x - y], {"x": 1, "y": 0}),
        (lambda m, x, y: [sp.exp(-((ss.t - 50) ** 2)) - x - x**3, x * y], {"x": 1, "y": 0}),
        (lambda m, x, v: [v, 0.3 - sp.sin(x) - v + 1e-16], {"x": math.asin(0.3), "v": 0}),
        (lambda m, x, y: [-0.01 * x**2, _push(45) * x - y], {"x": 1, "y": 1}),
        (lambda m, x, y: [-0.1 * x**2, (x + 0.1) * 3 - 3 * x - 0.3], {"x": 1, "y": 0}),
    ],
    ids=["decay", "swing", "push", "pulse", "rest", "valve", "rounding"],
)
def test_states_that_stand_for_zero_are_not_warned_of(rates, starts):
    with warnings.catch_warnings(action="error"):
        ode(rates, **starts).compile(jit=False).run(60.0, times=[60], rtol=1e-5)

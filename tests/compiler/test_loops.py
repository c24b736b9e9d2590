import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from pytest import approx
from scipy.integrate import solve_ivp
from scipy.optimize import brentq, fsolve
from scipy.special import ellipk

import symsim as ss
from symsim import blocks
from tests.codegen.test_cache import output, start
from tests.models import end


def loop(equation, block=None):
    m = ss.Model()
    y = m.add("y", block or blocks.Gain(1))
    m.connect(equation(m, y), y)
    return m


def test_linear_loop_is_solved_symbolically():
    assert loop(lambda m, y: 1 - 3 * y).equations()["y"] == approx(0.25)
    m = loop(lambda m, y: ss.t - m.param("k", 3) * y)
    assert str(m.equations()["y"]) == "t/(k + 1)"
    sim = m.compile()
    assert "newton" not in sim.source
    with pytest.raises(ss.SimulationError, match="loop y -> y must have a single solution"):
        sim.run(1.0, params={"k": -1})


def test_nonlinear_loop_is_solved_by_newton():
    assert end(loop(lambda m, y: 1 - y**3), 1.0, "y") == approx(0.682327803828019, abs=1e-15)


def test_loop_with_no_solution_is_named():
    m = ss.Model()
    total, gain = m.add("sum", blocks.Sum()), m.add("gain", blocks.Gain(1))
    m.connect(1, total.u1)
    m.connect(gain, total.u2)
    m.connect(total, gain)
    with pytest.raises(
        ss.ModelError, match=r"no solution.*: \w+ -> \w+ -> \w+ \(test_loops.py:\d+"
    ):
        m.compile()
    with pytest.raises(ss.SimulationError, match=r"algebraic loop through 'y'.*no solution"):
        loop(lambda m, y: 1 + y**2).compile().run(1.0)


def test_loops_are_found_per_signal_not_per_subsystem():
    inner = ss.Model()
    u, x = inner.input("u"), inner.add("x", blocks.Integrator())
    inner.connect(u, x)
    inner.output("y1", 2 * u)
    inner.output("y2", x)
    m = ss.Model()
    s = m.add("s", inner)
    m.connect(1 - s.y2, s)
    assert end(m, 1.0, "s.x") == approx(0.632120558828558, abs=1e-15)


@pytest.mark.parametrize("solver", ["auto", "rodas5p", "bdf"])
def test_newton_loop_inside_dynamics_matches_scipy(solver):
    m = ss.Model()
    x, y, z = (
        m.add("x", blocks.Integrator(1)),
        m.add("y", blocks.Gain(1)),
        m.add("z", blocks.Gain(1)),
    )
    m.connect(x - sp.tanh(y) - 0.3 * z, y)
    m.connect(sp.sin(ss.t) + 0.2 * y - z**3, z)
    m.connect(-y - z, x)
    m.metric("peak", ss.maximum(z))

    def solved(t, x):
        def residual(v):
            return [
                x - np.tanh(v[0]) - 0.3 * v[1] - v[0],
                np.sin(t) + 0.2 * v[0] - v[1] ** 3 - v[1],
            ]

        return fsolve(residual, [0, 0], xtol=1e-11)

    exact = solve_ivp(
        lambda t, x: [-solved(t, x[0]).sum()],
        (0, 3),
        [1],
        rtol=1e-10,
        atol=1e-12,
        dense_output=True,
    )
    r = m.compile(solver).run(3.0, every=0.1)
    assert_allclose(r["x"], exact.sol(r.t)[0], atol=1e-6)
    peak = max(solved(t, exact.sol(t)[0])[1] for t in np.linspace(1.3, 1.7, 801))
    assert r.metrics["peak"] == approx(peak, abs=1e-6)


@pytest.mark.parametrize("max_step", [None, 0.02, 0.013, 0.1, 0.7])
def test_loop_through_a_saturation(max_step):
    m = ss.Model()
    y = m.add("y", blocks.Saturation(-0.25, 0.25))
    m.connect(ss.t - 2 - 3 * y, y)
    m.metric("area", ss.integral(y**2))
    r = m.compile().run(4.0, rtol=1e-12, max_step=max_step)
    assert_allclose(r["y"], np.clip((r.t - 2) / 4, -0.25, 0.25), atol=1e-12)
    assert r.metrics["area"] == approx(1 / 8 + 1 / 24, rel=1e-10)


def test_newton_loops_are_swept_on_lanes():
    m = ss.Model()
    y = m.add("y", blocks.Gain(1))
    m.connect(m.param("v", 1) - 1e-9 * (sp.exp(y / 0.025) - 1), y)
    m.metric("drop", ss.final(y))
    volts = np.linspace(-1, 10, 23)
    ds = m.compile().sweep(0.0, grid={"v": volts})
    roots = [
        brentq(lambda y, v=v: v - 1e-9 * np.expm1(y / 0.025) - y, -2, 1, xtol=1e-15) for v in volts
    ]
    assert_allclose(ds["drop"], roots, atol=1e-12)


def test_loop_that_closes_only_at_samples():
    r = loop(lambda m, y: ss.t - 3 * y, blocks.SampleHold(1)).compile().run(2.0, every=0.5)
    assert r["y"] == approx([0, 0, 0.25, 0.25, 0.5])
    r = loop(lambda m, y: 1 - y**3, blocks.SampleHold(1)).compile().run(2.0, every=1)
    assert r["y"] == approx([0.682327803828019] * 3)


@pytest.mark.parametrize("n", [2, 4, 9])
def test_vector_loop_matches_a_linear_solve(n):
    rng = np.random.default_rng(n)
    matrix, offset = rng.normal(size=(n, n)), rng.normal(size=n)
    m = loop(lambda m, y: m.add("b", blocks.Constant(offset)) * ss.t + matrix @ y)
    assert_allclose(end(m, 1.0, "y"), np.linalg.solve(np.eye(n) - matrix, offset), rtol=1e-10)


def test_gain_of_zero_opens_a_loop():
    m = loop(lambda m, y: sp.exp(y), blocks.Gain(0))
    assert m.equations()["y.u"] == 1


def test_infinite_slope_at_the_first_guess_is_no_solution():
    assert end(loop(lambda m, y: 2 - sp.sqrt(y)), 1.0, "y") == approx(1, abs=1e-12)


def test_a_loop_may_hold_the_rates_of_states():
    """Two inertias on a shaft, whose torque is what keeps their speeds alike."""
    m = ss.Model()
    a, b = (m.add(name, blocks.Integrator()) for name in "ab")
    s = m.add("s", blocks.Gain(1.0))
    m.connect(4 - s, a)
    m.connect(s / 3, b)
    m.connect(s + ss.der(a) - ss.der(b), s)
    r = m.compile(jit=False).run(2.0)
    assert (r[s][-1], r[a][-1], r[b][-1]) == approx((3, 2, 2))


def test_a_loop_may_hold_second_derivatives_and_its_solution_has_a_rate():
    """A pendulum in x and y. The rod's force keeps the second derivative of its length at 0."""
    m = ss.Model()
    place, speed = m.add("place", blocks.Integrator([1, 0])), m.add("speed", blocks.Integrator())
    force = m.add("force", blocks.Gain(1.0))
    m.connect(speed, place)
    m.connect([-force * place[0], -force * place[1] - 1], speed)
    m.connect(force + ss.der(ss.der(place[0] ** 2 + place[1] ** 2)), force)
    m.output("change", ss.der(force))
    r = m.compile(jit=False).run(ellipk(0.5), every=ellipk(0.5) / 4, rtol=1e-9, atol=1e-11)
    assert r[place][-1] == approx([0, -1], abs=1e-7)
    assert r[force] == approx(-3 * r[place][:, 1], abs=1e-7)
    assert r["change"] == approx(-3 * r[speed][:, 1], abs=1e-7)


@pytest.mark.parametrize("n", [3, 6])
def test_a_mass_matrix_that_depends_on_the_state(n):
    rng = np.random.default_rng(n)
    mass, first = np.eye(n) + 0.2 * rng.random((n, n)), rng.random(n)
    m = ss.Model()
    v = m.add("v", blocks.Integrator(first))
    m.connect(v.u - (mass @ m.output("rate", ss.der(v)) + v**2 * ss.der(v) + v), v)
    exact = solve_ivp(
        lambda t, v: np.linalg.solve(mass + np.diag(v**2), -v), (0, 1), first, rtol=1e-10
    )
    assert m.compile(jit=False).run(1.0, times=[1.0], max_step=1.0)[v][-1] == approx(
        exact.y[:, -1], abs=1e-5
    )


def test_loops_that_rates_cannot_solve_are_refused():
    with pytest.raises(ss.ModelError, match="'y' needs the rate of a signal that it drives"):
        loop(lambda m, y: 1 - ss.der(y)).equations()
    m = ss.Model()
    x, s = m.add("x", blocks.Integrator()), m.add("s", blocks.Gain(1.0))
    m.connect(1 - x, x)
    m.connect(s + ss.der(x), s)
    with pytest.raises(ss.ModelError, match="no solution, or with many: s -> s"):
        m.equations()


def test_a_large_loop_needs_little_stack():
    """In a process of its own, which an overflow would end. Sixty unknowns compile too slowly."""
    program = sweep_a_large_loop_on_a_small_stack.__name__
    output(start(f"from {__name__} import {program}; {program}(16)"))


def sweep_a_large_loop_on_a_small_stack(n):
    m = ss.Model()
    p, g = m.param("p", 1.0), [m.add(f"g{k}", blocks.Gain(1.0)) for k in range(n)]
    for k in range(n):
        m.connect(p + 0.1 * g[k] ** 2 + 0.1 * g[k - 1], g[k])
    m.metric("end", ss.final(g[0]))
    sim, grid = m.compile(), {"p": np.linspace(0, 1, 128)}
    sim.sweep(0.0, grid=grid, progress=False)
    threading.stack_size(256 * 1024)
    with ThreadPoolExecutor(1) as pool:
        ends = pool.submit(sim.sweep, 0.0, grid=grid, progress=False).result()["end"]
    assert_allclose(ends, 4.5 - np.sqrt(4.5**2 - 10 * grid["p"]), atol=1e-13)

"""What the search of an algebraic loop takes for a solution, and what it does not."""

import math

import mpmath
import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy.optimize import brentq

import symsim as ss
from symsim import blocks


def zero_of(residual, guess=None):
    m = ss.Model()
    y = m.add("y", blocks.Gain(1.0))
    m.connect(y - residual(y), y)
    if guess is not None:
        m.guess(y, guess)
    return m.compile(jit=False).run(1.0, max_step=1.0, times=[1.0])[y][0]


def test_a_loop_is_not_solved_by_a_division_by_zero():
    """Colebrook's friction factor, whose equation gives 0 for 0."""
    m = ss.Model()
    v, f = m.add("v", blocks.Integrator(1.0)), m.add("f", blocks.Gain(1.0))
    m.connect((2 * sp.log(1e-4 / 3.7 + 2.51 / (1e5 * v * sp.sqrt(f)), 10)) ** -2, f)
    m.connect(1 - 25 * f * v**2, v)
    r = m.compile(jit=False).run(10.0, times=[0, 10], max_step=1.0)
    assert (r[f][0], r[v][-1]) == approx((0.01851386608, 1.526657401))


NO_ROOT = {
    "pole": (lambda y: 1 / (y - 1), 1 + 2e-16),
    "double pole": (lambda y: 1 + (y - 1) ** -2, 1 + 1e-11),
    "pole of tan": (lambda y: 1 + sp.tan(y) ** 2, math.pi / 2),
    "pole of log": (lambda y: 1 + sp.log(y - 1) ** 2, 1 + 1e-13),
    "hidden pole": (lambda y: y / (1 + 1 / y**2), 0),
    "steep and short of zero": (lambda y: 1 + 1e14 * sp.Abs(y), 1e-3),
    "jump": (lambda y: 1e-14 * (sp.sign(y - 1e-15) + 0.5) + y, 0),
    "switch": (lambda y: y + sp.Piecewise((1, y > 0), (-1, True)), 0),
    "asymptote lost in rounding": (lambda y: y - sp.sqrt(y**2 + 1), 1),
    "asymptote that underflows": (lambda y: sp.exp(-y), 0),
    "saturation": (lambda y: sp.tanh(y) - 1, 0),
}


@pytest.mark.parametrize("case", NO_ROOT)
def test_a_loop_with_no_root_fails_and_asks_for_a_guess(case):
    with pytest.raises(ss.SimulationError, match=r"loop through 'y'.*y -> y.*m\.guess"):
        zero_of(*NO_ROOT[case])


AWKWARD_ROOTS = {
    "at zero, with an infinite slope": (lambda y: y + sp.sign(y) * sp.sqrt(abs(y)), 1, 0),
    "the same from there": (lambda y: y + sp.sqrt(y), 0, 0),
    "at zero, with no slope": (lambda y: y**3, 1, 0),
    "at the edge of the domain": (lambda y: sp.sqrt(1 - y) + 1 - y, 0, 1),
    "tiny": (lambda y: y**2 - 1e-60, 1, 1e-30),
    "huge": (lambda y: sp.log(y) - 50, 1, math.exp(50)),
    "steep": (lambda y: 1e12 * sp.sin(y), 3, math.pi),
    "beside a pole": (lambda y: sp.log(1 - y) + 23, 0, 1 - math.exp(-23)),
    "from a pole": (lambda y: sp.tan(y) - 1, math.pi / 2, math.pi / 4),
    "the nearer one from a pole": (lambda y: y - 8 / (10 - 2 * y), 5, 4),
    "with a pole in the other branch": (lambda y: sp.Min(1 / y**2, 2) * y, 0, 0),
    "behind a shut valve": (lambda y: y**3 - 2 + sp.sqrt(sp.Max(y - 5, 0)), 1, 2 ** (1 / 3)),
    "in a dead zone": (lambda y: sp.Max(y - 1, 0), 3, 1),
}


@pytest.mark.parametrize("case", AWKWARD_ROOTS)
def test_an_awkward_root_is_found(case):
    residual, guess, root = AWKWARD_ROOTS[case]
    assert zero_of(residual, guess) == approx(root, rel=1e-13, abs=0)


def test_a_state_that_fails_behind_a_loop_names_the_loop():
    m = ss.Model()
    x, y = m.add("x", blocks.Integrator()), m.add("y", blocks.Gain(1.0))
    m.connect(y**2 + 1 + x, y)
    m.connect(2 * y, x)
    with pytest.raises(ss.SimulationError, match=r"'x'.*loop through 'y'.*m\.guess"):
        m.compile(jit=False).run(1.0, times=[1.0])


def test_whatever_a_random_search_accepts_is_a_root():
    """Poles, a jump and a logarithm. Many of the searches start on a pole."""
    m = ss.Model()
    a, b, c, d, start = (m.param(name, 1.0) for name in ("a", "b", "c", "d", "start"))
    y = m.add("y", blocks.Gain(1.0))
    m.connect(a * sp.tan(y) + b / (y - 1) + c * sp.sign(y - 0.3) + d / sp.log(y**2) - 0.4, y)
    m.guess(y, start)
    m.metric("root", ss.final(y))
    rng, count = np.random.default_rng(1), 300
    cases = {k: rng.normal(size=count) * 10.0 ** rng.integers(-3, 3, count) for k in "abcd"}
    poles = rng.choice([0, 1, -1, 0.3, math.pi / 2], count)
    cases["start"] = poles + rng.normal(size=count) * 10.0 ** rng.integers(-18, 1, count)
    roots = m.compile().sweep(0.0, cases=cases, progress=False)["root"].values

    def residual(y, a, b, c, d):
        jump = c * mpmath.sign(y - 0.3)
        return a * mpmath.tan(y) + b / (y - 1) + jump + d / mpmath.log(y**2) - 0.4 - y

    assert np.isfinite(roots).mean() > 0.8  # The others fail, and say so.
    with mpmath.workdps(40):
        for i in np.flatnonzero(np.isfinite(roots)):
            weights, root = [cases[k][i] for k in "abcd"], mpmath.mpf(roots[i])
            near, far = (
                [residual(root * (1 + side * gap), *weights) for side in (-1, 1)]
                for gap in (1e-11, 1e-10)
            )
            # The sign changes at a pole and at a jump too, but only a root is approached.
            assert near[0] * near[1] < 0
            assert abs(near[0] - near[1]) < 0.2 * abs(far[0] - far[1])


def test_unknowns_of_very_different_sizes_are_each_exact():
    m = ss.Model()
    big, small, none = (m.add(name, blocks.Gain(1.0)) for name in ("big", "small", "none"))
    m.connect(1e6 * sp.cos(big / 1e6) + 1e7 * (small + sp.sin(none)), big)
    m.connect(1e-30 * big - small**3, small)
    m.connect(0.3 * sp.sin(none) * sp.cos(big / 1e6), none)
    m.guess(none, 0.01)
    r = m.compile(jit=False).run(0.0)
    root = 1e6 * brentq(lambda x: math.cos(x) - x, 0, 1, xtol=1e-15)
    assert (r[big][0], r[small][0], r[none][0]) == approx((root, 1e-30 * root, 0), 1e-13, 0)


@pytest.mark.filterwarnings("error")
def test_a_guard_that_only_rounding_moves_does_not_hold_up_a_run_with_a_loop():
    m = ss.Model()
    a, b = 1 + sp.sin(9 * ss.t), 1.5 + sp.cos(5 * ss.t) / 2
    rate, root = m.add("rate", blocks.RateLimiter(1, y0=b)), m.add("root", blocks.Gain(1))
    pid = m.add("pid", blocks.PID(b, 1, lower=-b, upper=b, antiwindup="clamp"))
    slider = m.add("slider", blocks.Integrator())
    m.connect(a, rate)
    m.connect(a, pid)
    m.connect(a - root**3, root)
    m.connect(a - 1.5 * sp.sign(slider), slider)
    r = m.compile().run(0.01, rtol=1e-9, atol=1e-11)
    assert r.steps < 1000
    assert r[rate][-1] == pytest.approx(1.99)
    assert r[root][-1] ** 3 + r[root][-1] == pytest.approx(1 + np.sin(0.09))

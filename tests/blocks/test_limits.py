import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from pytest import approx

import symsim as ss
from symsim import blocks
from tests.models import driven, ode


def test_an_integrator_that_clamps_slides_along_the_limit():
    """The values are from solving the three phases, free, sliding and free, by hand."""

    def rates(m, y, total, z):
        e = 1 - y
        pid = m.add("pid", blocks.PID(1, 5, lower=-1.2, upper=1.2, antiwindup="clamp"))
        m.connect(-1 - z, pid)
        clamped = sp.Piecewise((0, (e + total >= 1.2) & (e > 0)), (5 * e, True))
        return sp.Min(e + total, 1.2) - y, clamped, pid - z

    r = ode(rates, y=0, total=0, z=0).compile().run(2.5, times=[1, 2.5])
    assert r["y"] == approx([0.7566047482, 1.043526644])
    assert r["z"] == approx([-0.7566047482, -1.043526644])
    assert r["pid"][0] == approx(-1.2)


def test_a_sampled_pid_that_clamps():
    pid = blocks.DiscretePID(2, 3, lower=-1, upper=1.5, period=0.1, antiwindup="clamp")
    r = driven(pid, sp.sin(ss.t)).compile(jit=False).run(10.0, every=0.1)
    total, expected = 0.0, []
    for e in np.sin(r.t):
        wanted = 2 * e + total
        expected.append(min(max(wanted, -1), 1.5))
        total += 0.3 * e * (wanted == expected[-1] or (wanted > 0) != (e > 0))
    assert_allclose(r["y"], expected, atol=1e-12)


def test_a_choice_against_windup_that_makes_no_sense_is_refused():
    with pytest.raises(ss.SymsimError, match=r"antiwindup.*clamp"):
        blocks.PID(1, 1, antiwindup="clamping")
    with pytest.raises(ss.ModelError, match="no tracking time"):
        blocks.PID(1, 1, tracking=2, antiwindup="clamp")
    with pytest.raises(ss.ModelError, match="static must not be below coulomb"):
        ss.Model().add("friction", blocks.Friction(2, static=1))


def tank(x0, inflow):
    m = ss.Model()
    h = m.add("h", blocks.Integrator(x0, lower=0))
    m.connect(inflow - 0.5 * sp.sqrt(h), h)
    return m.compile()


def test_a_tank_empties_and_fills_again():
    r = tank(1.0, 0.25 * sp.Heaviside(ss.t - 6)).run(10.0, every=0.01)
    assert r["h"][[200, 500, 1000]] == approx([0.25, 0, 0.2244537028], abs=1e-6)
    assert r["h"].min() == 0


def test_a_limit_that_is_far_away_costs_no_steps():
    r = tank(4.0, 0.5).run(1000.0)
    unlimited = ode(lambda m, h: 0.5 - 0.5 * sp.sqrt(h), h=4).compile(r.solver).run(1000.0)
    assert r["h"][-1] == approx(1)
    assert r.steps == unlimited.steps


def test_a_comparison_is_watched_only_while_it_can_change_the_result():
    fast = sp.sin(100 * ss.t) > 0
    m = ode(
        lambda m, x, y: [
            1,
            sp.Piecewise((1, (x > 10 * math.pi - 0.1 * math.pi) & fast), (0, True)),
        ],
        x=0,
        y=0,
    )
    r = m.compile().run(10 * math.pi)
    assert r["y"][-1] == approx(0.05 * math.pi)
    assert r.steps < 30


def test_a_signal_that_settles_on_a_switch_is_no_chatter():
    def rates(m, h, gap, y, x, v):
        m.when("crossing", ss.crosses(x))
        lopsided = sp.Piecewise((2 * (1 - y**3), y < 1), (1 - y**3, True))
        return 1 - sp.sqrt(h), abs(1 - sp.sqrt(h)), lopsided, v, -x - 0.02 * v

    r = ode(rates, h=4, gap=0, y=0, x=1e-9, v=0).compile().run(1000.0)
    assert (r["h"][-1], r["gap"][-1], r["y"][-1]) == approx((1, 3, 1))


def test_an_integrator_follows_limits_that_move_and_jump():
    m = ss.Model()
    line = m.add("line", blocks.Integrator(upper=2 - ss.t / 2))
    m.connect(sp.Piecewise((1, ss.t < 3), (-1, True)), line)
    # It lets go at t = 2 pi / 3, where the limit falls faster than the input.
    wave = m.add("wave", blocks.Integrator(lower=sp.sin(ss.t)))
    m.connect(-0.5, wave)
    stairs = m.add(
        "stairs",
        blocks.Integrator(
            upper=ss.t / 2 + sp.Piecewise((-1, (ss.t > 1.5) & (ss.t < 3)), (0, True))
        ),
    )
    m.connect(1, stairs)
    r = m.compile().run(3.25, times=[1, 2, 3.25])
    assert r[line] == approx([1, 1, 0.25])
    released = math.sin(2 * math.pi / 3) - 0.5 * (3.25 - 2 * math.pi / 3)
    assert r[wave] == approx([math.sin(1), math.sin(2), released])
    assert r[stairs] == approx([0.5, 0, 0.75], abs=1e-12)
    assert r.sliding["line"] == approx(np.array([[4 / 3, 3]]))


def test_an_integrator_may_not_start_past_a_limit_that_moves():
    with pytest.raises(ss.SymsimError, match="x0 must not be above upper"):
        driven(blocks.Integrator(3, upper=2 + ss.t), 1).compile(jit=False).run(1.0)

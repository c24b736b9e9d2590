"""A term may overflow on the way to a finite slope."""

import numpy as np
import sympy as sp
from pytest import approx

import symsim as ss
from symsim import analysis, blocks


def levelled():
    """Each step is flat near x = -1, so that x' = u - x there."""
    m = ss.Model()
    x, u = m.add("x", blocks.Integrator(-1.0)), m.param("u", -2.0)
    big = m.output("big", sp.exp(-1000 * x))
    steps = [1 / (1 + sp.exp(-1000 * x)), 1 / (2 + big), sp.exp(-big), 1 / sp.cosh(900 * x)]
    steps += [sp.atan(big) - sp.pi / 2, sp.tanh(big) - 1, 1 / (1 + (x - 9) ** 400)]
    m.connect(u - x + sum(steps), x)
    m.output("rate", ss.der(steps[0] + x))
    m.when("passes", ss.falls(x + steps[0] + 1.5))
    return m


def test_linearise_gives_the_slope():
    assert analysis.linearise(levelled(), "u", "x").A.item() == approx(-1)
    m = ss.Model()
    x = m.add("x", blocks.Integrator(0.705))
    m.connect(m.param("u", 0.0) + sp.log(1 + sp.exp(1000 * x)), x)
    assert analysis.linearise(m, "u", x).A.item() == approx(1000)


def test_the_stiff_solver_and_events_and_rates_are_right():
    r = levelled().compile("rodas5p", jit=False).run(1.0, every=1)
    assert r["x"][-1] == approx(1 / np.e - 2)
    assert r["rate"][-1] == approx(-1 / np.e)
    assert r.events["passes"] == approx([np.log(2)])


def test_sensitivities_are_right():
    found = analysis.sensitivities(levelled().compile(jit=False), 1.0, "u")
    assert found["x"]["u"][-1] == approx(1 - 1 / np.e)

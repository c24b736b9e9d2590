import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy.special import lambertw

import symsim as ss
from symsim import blocks
from tests.models import driven, end


def delayed_decay(history=0.0):
    m = ss.Model()
    x = m.add("x", blocks.Integrator(x0=1))
    late = m.add("late", blocks.Delay(m.param("tau", 1), history))
    m.connect(x, late)
    m.connect(-late, x)
    m.metric("end", ss.final(x))
    return m


def decay_by_steps(t, tau):
    """x' = -x(t - tau) with no history, by the method of steps."""
    terms = range(min(int(t / tau), 60) + 1) if tau else range(60)
    return math.fsum((-(t - k * tau)) ** k / math.factorial(k) for k in terms)


def test_delayed_step_is_a_true_jump():
    m = ss.Model()
    late, x = m.add("late", blocks.Delay(0.1)), m.add("x", blocks.Integrator())
    m.connect(m.add("step", blocks.Step(0.5)), late)
    m.connect(late, x)
    r = m.compile().run(1.0, times=[0.6 - 1e-12, 0.6, 1])
    assert r["late"].tolist() == [0, 1, 1]
    assert r["x"][-1] == approx(0.4, abs=1e-15)


@pytest.mark.parametrize(("history", "expected"), [(0, 0), (1, -0.5)])
@pytest.mark.parametrize("solver", ["auto", "dop853", "rodas5p", "bdf"])
def test_delay_equation_uses_its_history(history, expected, solver):
    assert end(delayed_decay(history), 2.0, solver=solver) == approx(expected, abs=1e-12)


def test_delays_from_zero_to_long_in_one_sweep():
    taus = [0, 1e-9, 1e-6, 1e-3, 0.01, 0.03, *np.linspace(0.1, 1.5, 15)]
    sim = delayed_decay().compile()
    ds = sim.sweep(4.0, grid={"tau": taus})
    assert_allclose(ds["end"], [decay_by_steps(4, tau) for tau in taus], atol=5e-7)
    singles = [sim.run(4.0, params={"tau": tau}).metrics["end"] for tau in taus]
    assert_array_equal(ds["end"], singles)


def test_delay_shorter_than_a_step_does_not_limit_the_step():
    r = delayed_decay().compile().run(10.0, params={"tau": 1e-6}, every=1)
    rate = lambertw(-1e-6).real / 1e-6
    assert r["x"][-1] / r["x"][1] == approx(math.exp(9 * rate), rel=2e-6)
    assert r.steps < 500


def test_fixed_step_longer_than_the_delay():
    x = end(delayed_decay(), 2.0, solver="rk4", step=0.05, params={"tau": 0.004})
    assert x == approx(decay_by_steps(2, 0.004), abs=1e-6)


def test_delay_of_a_fast_source_needs_no_state_to_be_accurate():
    r = driven(blocks.Delay(30), sp.sin(40 * ss.t)).compile().run(60.0, every=0.013)
    assert_allclose(r["y"], np.where(r.t >= 30, np.sin(40 * (r.t - 30)), 0), atol=1e-7)


def test_jumps_go_round_a_loop_with_no_state():
    m = ss.Model()
    echo = m.add("echo", blocks.Delay(0.1))
    m.connect(1 - 0.5 * echo, echo)
    r = m.compile().run(3.0, every=0.1)
    assert_allclose(r["echo"], (1 - (-0.5) ** np.arange(31)) / 1.5, atol=1e-14)


def test_delays_in_a_row_add_up():
    m, signal = ss.Model(), sp.Piecewise((sp.cos(ss.t), ss.t > 1), (0, True))
    for name, tau in [("a", 0.3), ("b", 1e-4), ("c", 0.2)]:
        late = m.add(name, blocks.Delay(tau))
        m.connect(signal, late)
        signal = late
    r = m.compile().run(5.0)
    assert_allclose(r["c"], np.where(r.t >= 1.5001, np.cos(r.t - 0.5001), 0), atol=1e-6)


def test_sample_sees_a_delayed_sample_that_lands_on_its_tick():
    m = ss.Model()
    late, held = m.add("late", blocks.Delay(0.3)), m.add("held", blocks.SampleHold(0.1))
    m.connect(m.add("n", blocks.Counter(0.1)), late)
    m.connect(late, held)
    assert_array_equal(
        m.compile().run(100.0, every=0.1)["held"], np.maximum(np.arange(1001) - 2, 0)
    )


def test_delay_of_a_bouncing_signal():
    m = ss.Model()
    x, late = m.add("x", blocks.Integrator()), m.add("late", blocks.Delay([0.25, 0.45]))
    m.connect(1, x)
    m.when("wrap", ss.rises(x - 0.7), {x: 0})
    m.connect(x, late)
    r = m.compile().run(5.0, times=np.arange(0.013, 5, 0.1))
    assert_allclose(r["late"], np.maximum(r.t[:, None] - [0.25, 0.45], 0) % 0.7, atol=1e-12)


def test_negative_delay_is_refused():
    with pytest.raises(ss.ModelError, match=r"'y' \(Delay\) has tau = -0.1.*must not be negative"):
        driven(blocks.Delay(-0.1), 1)
    with pytest.raises(ss.SimulationError, match=r"'late'.*must not be negative"):
        delayed_decay().compile().run(1.0, params={"tau": -1})


def test_delay_of_a_signal_that_starts_with_an_infinite_slope():
    r = driven(blocks.Delay(1), sp.sqrt(ss.t)).compile().run(2.0)
    assert_allclose(r["y"], np.sqrt(np.maximum(r.t - 1, 0)), atol=1e-6)

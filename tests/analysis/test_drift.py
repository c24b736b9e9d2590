"""Steady motion, in which an angle drifts, against closed forms and runs."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from pytest import approx

import symsim as ss
from symsim import blocks
from symsim.analysis import AnalysisError, equilibrium, linearise, loop_gain
from tests.models import ode

R, L, FLUX, INERTIA, LOAD, POLES, H = 0.5, 1e-3, 0.05, 2e-4, 0.3, 2, 1e-4
COUNTS = 2**20 / (2 * np.pi)


def turned(angle, x, y):
    return sp.cos(angle) * x - sp.sin(angle) * y, sp.sin(angle) * x + sp.cos(angle) * y


def drive(voltage_stands_still=False):
    """Current loops at 10 kHz with a sample's delay, in a speed loop at 2 kHz with an encoder."""
    m = ss.Model("drive")
    i_d, i_q, speed, angle = (m.add(k, blocks.Integrator()) for k in ("id", "iq", "speed", "angle"))
    count = m.output("count", sp.floor(angle * COUNTS + 0.5) % 2**20)
    seen, last = m.add("seen", blocks.SampleHold(H)), m.add("last", blocks.UnitDelay(5 * H))
    m.connect(POLES * count / COUNTS, seen)
    m.connect(count, last)
    outer = m.add("outer", blocks.DiscretePID(0.2, 5, period=5 * H, lower=-10, upper=10))
    change = (count - last + 2**19) % 2**20 - 2**19
    m.connect(m.param("wanted", 100) - change / COUNTS / (5 * H), outer)
    phases = [m.output(k, x) for k, x in zip("ab", turned(POLES * angle, i_d, i_q), strict=True)]
    voltages = []
    for axis, goal, current in zip("dq", (0, outer), turned(-seen, *phases), strict=True):
        inner = m.add(f"pi_{axis}", blocks.DiscretePID(3, 1500, period=H))
        voltages.append(m.add(f"v{axis}", blocks.UnitDelay(H)))
        m.connect(goal - current, inner)
        m.connect(m.param(f"k{axis}", 1.0) * inner, voltages[-1])
    v_d, v_q = turned(seen - POLES * angle, *voltages) if voltage_stands_still else voltages
    m.connect((v_d - R * i_d + POLES * speed * L * i_q) / L, i_d)
    m.connect((v_q - R * i_q - POLES * speed * (L * i_d + FLUX)) / L, i_q)
    m.connect((1.5 * POLES * FLUX * i_q - LOAD) / INERTIA, speed)
    m.connect(speed, angle)
    return m


def test_drive_at_constant_speed():
    m = drive()
    found = equilibrium(m, where={"speed": 150}, free="wanted", drifting=["angle"])
    current = LOAD / (1.5 * POLES * FLUX)
    assert (found["iq"], found.params["wanted"], found["angle"]) == approx((current, 150, 0))
    assert (found["vd"], found["vq"]) == approx((-300 * L * current, R * current + 300 * FLUX))
    assert (found.rates["angle"], found.rates["seen"]) == approx((150, 300))
    assert "outer.integral" not in found.rates
    assert "ripple" not in repr(found)

    margins = loop_gain(m, "vq", at=found).margins
    for share in (0.999, 1.001):
        near = equilibrium(m, params={"wanted": 150, "kq": share * margins.gain}, drifting="angle")
        assert (np.abs(linearise(m, at=near).poles).max() > 1 + 1e-9) == (share > 1)
    with pytest.raises(AnalysisError, match="changes as 'angle' drifts"):
        linearise(m, "vq", "a", at=found)


def test_voltage_that_is_held_in_the_stator_is_averaged():
    m = drive(voltage_stands_still=True)
    found = equilibrium(m, drifting="angle")
    # In the rotor's frame it turns back by half a sample's angle, on average.
    current = LOAD / (1.5 * POLES * FLUX)
    needed = complex(-200 * L * current, R * current + 200 * FLUX) * np.exp(100j * H)
    assert complex(found["vd"], found["vq"]) == approx(needed, rel=1e-4)
    assert "ripple of 'id'" in loop_gain(m, "outer", at=found).notes[-1]


def test_error_proposes_the_angle_and_not_the_integral():
    m = ode(lambda m, z, w, angle: [150 - w, z + 2 * (150 - w) - w, w], z=0, w=0, angle=0)
    with pytest.raises(AnalysisError, match=r"drifting=\['angle'\]"):
        equilibrium(m)
    found = equilibrium(m, where={"w": 150}, drifting="angle")
    assert (found["z"], dict(found.rates)) == (approx(150), approx({"angle": 150}))
    assert_allclose(linearise(m, at=found).poles, np.sort(np.roots([1, 3, 1, 0])), atol=1e-12)


@pytest.mark.parametrize("drifting", [["a"], ["a", "b"]])
def test_what_is_tied_to_the_angle_moves_along(drifting):
    def rates(m, a, b, v, w, lagging):
        return [v, w, 6 - v - 8 * (a - b), 8 * (a - b) - 2 * w, 4 * (b - lagging)]

    found = equilibrium(ode(rates, a=1, b=0, v=0, w=0, lagging=0), drifting=drifting)
    assert (found["a"] - found["b"], found["b"] - found["lagging"]) == approx((0.5, 0.5))
    assert dict(found.rates) == approx({"a": 2, "b": 2, "lagging": 2})


def test_sampled_state_drifts():
    m = ss.Model()
    phase = m.add("phase", blocks.UnitDelay(0.1))
    m.connect(phase + 0.3, phase)
    assert equilibrium(m, drifting="phase.x").rates["phase"] == approx(3)


@pytest.mark.parametrize("torque", [sp.sin, sp.cos])
def test_angle_that_does_not_drop_out_is_refused(torque):
    m = ode(lambda m, w, angle: [5 - w + torque(angle), w], w=0, angle=0)
    with pytest.raises(AnalysisError, match="no steady motion in which 'angle' drifts"):
        equilibrium(m, drifting="angle")


def test_loop_that_hunts_between_two_steps_rests_on_average():
    found = equilibrium(ode(lambda m, x: 0.3 - sp.floor(x + 0.5), x=0))
    assert found["x"] == approx(0.3)
    assert "counts as a wire" in repr(found)

"""A position loop at 50 Hz over CAN, round a speed loop at 200 Hz, against matrices by hand."""

import control as ct
import numpy as np
import pytest
from pytest import approx
from scipy.linalg import expm
from scipy.optimize import brentq

import symsim as ss
from symsim import blocks, networks
from symsim.analysis import equilibrium, linearise, loop_gain, sampled_loop


@pytest.fixture(scope="module")
def m():
    m = ss.Model("hoist")
    bus = m.add("bus", networks.CAN(125_000))
    other, sensor, plc, drive = (m.add(n, ss.Kernel()) for n in ("other", "sensor", "plc", "drive"))
    bus.attach(other, sensor, plc, drive)
    speed, height = m.add("speed", blocks.Integrator()), m.add("height", blocks.Integrator())
    force, asked = drive.output("force"), drive.output("asked")
    wanted = m.add("wanted", blocks.Constant(0.5))
    m.connect(20 * force - 2 * speed - 9.81, speed)
    m.connect(speed, height)

    @other.task(period=0.01)
    def chatter(rt):
        rt.send(bus, sensor, 0.0, bits=125)

    @sensor.task(period=0.02)
    def measure(rt):
        value = rt.read(height)
        yield rt.execute(0.0002)
        rt.send(bus, plc, value, bits=125)

    @plc.task(on=bus)
    def position(rt):
        error = rt.read(wanted) - rt.receive(bus).data
        yield rt.execute(0.0025)
        rt.send(bus, drive, 12 * error, bits=125)

    @drive.handler(on=bus)
    def arrive(rt):
        rt.write(asked, rt.receive(bus).data)

    @drive.task(period=0.005, state={"total": 0.0})
    def regulate(rt, s):
        error = rt.read(asked) - rt.read(speed)
        s.total += 0.2 * error
        yield rt.execute(0.0007)
        rt.write(force, min(max(4 * error + s.total, -30.0), 30.0))

    return m


def over_a_period(inner=1.0, outer=1.0):
    """Of speed, height, force, total, the next force, the speed asked for, and the next of that.

    The sensor's frame waits behind the other node's until 1 ms. The answer arrives at 5.5 ms, so
    the job at 10 ms is the first to use it.
    """
    unit, rates = np.eye(7), np.zeros((7, 7))
    rates[0, [0, 2]], rates[1, 0] = (-2, 20), 1
    measure, arrive, read, write = (np.eye(7) for _ in range(4))
    measure[6], arrive[5], write[2] = -12 * outer * unit[1], unit[6], inner * unit[4]
    read[3] += 0.2 * (unit[5] - unit[0])
    read[4] = 4 * (unit[5] - unit[0]) + read[3]
    job = expm(0.0043 * rates) @ write @ expm(0.0007 * rates) @ read
    return job @ job @ arrive @ job @ job @ measure


def radius(**gains):
    return np.abs(np.linalg.eigvals(over_a_period(**gains))).max()


def test_rest_and_poles(m):
    rest = equilibrium(m)
    assert (rest["height"], rest["drive.regulate.total"]) == approx((0.5, 9.81 / 20))
    found, expected = linearise(m, at=rest).poles, np.linalg.eigvals(over_a_period())
    assert found[np.abs(found) > 1e-9] == approx(np.sort(expected[np.abs(expected) > 1e-9]))


def test_outer_loop_has_the_margins_that_python_control_finds(m):
    opened = over_a_period(outer=0.0)
    by_hand = ct.ss(opened, (opened - over_a_period())[:, [1]], np.eye(7)[[1]], 0, 0.02)
    frequencies = np.geomspace(1, 150, 2000)
    gain, phase, at_gain, at_phase = ct.margin(ct.frd(by_hand, frequencies, smooth=True))
    found = loop_gain(m, "drive.asked").margins
    assert (found.gain, found.gain_frequency) == approx((gain, at_gain), rel=1e-5)
    assert (found.phase, found.phase_frequency) == approx((phase, at_phase), rel=1e-5)
    assert sampled_loop(m, "drive.asked").spectral_radius() == approx(radius())


def test_inner_loop_turns_unstable_at_its_margins(m):
    found = loop_gain(m, "drive.force").margins
    assert found.gain == approx(brentq(lambda k: radius(inner=k) - 1, 1, 20))
    assert found.lower_gain == 0 or radius(inner=found.lower_gain) == approx(1)

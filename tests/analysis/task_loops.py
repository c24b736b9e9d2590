"""Loops through tasks, and their responses in closed form."""

import numpy as np
import pytest
from scipy.linalg import expm

import symsim as ss
from symsim import blocks

A, B = np.array([[0.0, 1.0], [-2.0, -0.7]]), np.array([0.0, 3.0])
Z = np.exp(1j * np.array([0.1, 0.9, 2.5]))


def plant_in(m, u):
    y = m.add("y", blocks.TransferFunction([3], [1, 0.7, 2]))
    m.connect(u, y)
    return y


def sampled_plant(z, period, delay):
    """From a value that is applied `delay` after a sample to the samples (Åström, Wittenmark)."""

    def held(time):
        whole = expm(np.block([[A, B[:, None]], [np.zeros((1, 3))]]) * time)
        return whole[:2, :2], whole[:2, 2]

    periods, rest = divmod(delay, period)
    carried, late = held(period - rest)
    early = carried @ held(rest)[1]
    state = [np.linalg.solve(x * np.eye(2) - held(period)[0], late + early / x) for x in z]
    return np.array(state)[:, 0] / z**periods


def response(found, z=Z):
    states = [np.linalg.solve(x * np.eye(len(found.A)) - found.A, found.B) for x in z]
    return np.array([(found.C @ each + found.D).item() for each in states])


def assert_loop(found, period, delay, controller=1.0):
    assert found.period == pytest.approx(period, rel=1e-12)
    assert response(found) == pytest.approx(controller * sampled_plant(Z, period, delay), rel=1e-9)


def proportional(work=0.03, **options):
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel(**options))
    y, K = plant_in(m, u := cpu.output("u")), m.param("K", 0.4)
    work = m.param("work", work)

    @cpu.task(period=0.1, priority=1)
    def control(rt):
        error = 1 - rt.read(y)
        yield rt.execute(work)
        rt.write(u, K * error)

    return m, cpu, u, y


def integrating():
    m = ss.Model("loop")
    K = m.param("K", 2.0)
    wanted = m.add("wanted", blocks.Constant(1.0))
    plant = m.add("plant", blocks.Integrator())
    cpu = m.add("cpu", ss.Kernel())
    m.connect(u := cpu.output("u"), plant)

    @cpu.task(period=0.1, state={"total": 0.0})
    def control(rt, s):
        error = rt.read(wanted) - rt.read(plant)
        s.total += 0.1 * error
        yield rt.execute(0.04)
        rt.write(u, K * error + s.total)

    return m, wanted, plant, u

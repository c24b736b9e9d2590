"""The models that the tests of large studies share. Other processes import them too."""

import functools

import numpy as np

import symsim as ss
from symsim import blocks


def runaway():
    """dx = (c x**2 - k x) dt + dW, which with c > 0 may escape to infinity."""
    m = ss.Model("runaway")
    k, c = m.param("k", 1.0), m.param("c", 0.0)
    x = m.add("x", blocks.Integrator(m.param("x0", 0.0)))
    m.connect(m.add("w", blocks.WhiteNoise(m.param("q", 1.0), 0.01)) + c * x**2 - k * x, x)
    m.output("pair", [x, 2 * x])
    m.metric("end", ss.final(x))
    m.metric("energy", ss.integral(x**2))
    return m


@functools.cache
def runaway_simulator():
    return runaway().compile()


def _hold(rt, s, gain, plant, u):
    out = -gain * rt.read(plant)
    s.jobs += 1
    yield rt.execute(0.001 + 0.002 * rt.random.random())
    rt.write(u, out)


def sampled_loop(function=_hold, period=0.01, gain=20.0, jobs=0, name="plant"):
    m = ss.Model("sampled loop")
    cpu = m.add("cpu", ss.Kernel(m.param("policy", "fp")))
    plant, u = m.add(name, blocks.Integrator(1.0)), cpu.output("u")
    m.connect(u, plant)
    args = {"gain": m.param("gain", gain), "plant": plant, "u": u}
    cpu.task(name="control", period=period, state={"jobs": jobs}, args=args)(function)
    m.metric("cost", ss.integral(plant**2))
    return m


def same_bits(one, other):
    """Equal in all that does not say where and how it was computed."""
    assert one.equals(other)
    for name, values in one.data_vars.items():
        if values.dtype.kind == "f":
            kept = np.isfinite(values.values)
            assert values.values[kept].tobytes() == other[name].values[kept].tobytes()

"""Random models with some of everything, and comparing their results to the bit."""

import functools

import numpy as np
import pandas as pd
import sympy as sp

import symsim as ss
from symsim import blocks, networks
from tests.models import Arrivals, Server

MEDIA = (
    lambda loss: networks.CAN(2e4, loss=loss, send_delay=1e-3),
    lambda loss: networks.Ethernet(2e4, min_frame_bits=60, loss=loss),
    lambda loss: networks.WLAN(2e4, loss=loss),
    lambda loss: networks.Link(lambda rt: rt.random.exponential(0.03), loss=loss, burst=3),
    lambda loss: networks.SwitchedEthernet(2e4, memory_bits=300, overflow="retransmit", loss=loss),
    lambda loss: networks.TDMA(2e4, slot_bits=50, schedule=[1, 2, 3], loss=loss),
    lambda loss: networks.ZigBee(
        2e4, loss=loss, path_loss=lambda rt, p, i, j, a, b: p * rt.random.random() * 1e-5
    ),
    lambda loss: networks.RoundRobin(2e4, min_frame_bits=20, loss=loss),
    lambda loss: networks.Profinet(2e4, sync_bits=10, nrt_bits=400, loss=loss),
    lambda loss: networks.FlexRay(2e4, slot_bits=130, schedule=[1, 2, 3], loss=loss),
)


def sense(rt, s, bus, signal, lock):
    window = np.array([rt.read(signal), s.last])
    yield rt.enter(lock)
    for k in range(2):
        yield rt.execute(rt.random.uniform(0.001, 0.01))
        s.last += 0.1 * window[k]
    rt.exit(lock)
    rt.create_job("hog", 0.013)
    rt.send(bus, ss.BROADCAST, window[0], 130)


def hog(rt, lock, box):
    yield rt.enter(lock)
    yield rt.execute(0.015)
    rt.exit(lock)
    yield rt.post(box, rt.now)


def drain(rt, bus, box):
    time = yield rt.fetch(box)
    rt.log("drained", time)
    rt.send(bus, 3, time, 60)


def act(rt, bus, out, gain):
    message = yield rt.receive(bus)
    yield rt.execute(0.004)
    rt.write(out, -gain * message.data)


def _network(m, rng, x, gain, number):
    network = MEDIA[number % len(MEDIA)](m.param("loss", 0.1))
    bus, battery = (
        m.add("bus", network),
        m.add("battery", blocks.Battery(0.4)) if rng.random() < 0.3 else None,
    )
    a = m.add(
        "a", ss.Kernel(str(rng.choice(["fp", "edf"])), switch_time=1e-4, power=1.0, battery=battery)
    )
    b, spy = m.add("b", ss.Kernel(drift=0.01)), m.add("spy", networks.Receive())
    is_wireless = isinstance(network, networks.WLAN | networks.ZigBee)
    bus.attach(a, b, spy, **({"positions": [(0, 0), (20 + x, 0), (0, 80)]} if is_wireless else {}))
    lock, box, out = a.monitor("lock"), a.mailbox("box", 2), b.output("u")
    a.log("drained")
    args = {"bus": bus, "signal": x, "lock": lock}
    a.task(period=m.param("period", 0.04), state={"last": 0}, args=args)(sense)
    a.task(priority=1, deadline=0.02, args={"lock": lock, "box": box})(hog)
    a.task(period=0.05, priority=2, args={"bus": bus, "box": box})(drain)
    b.task(period=0.04, args={"bus": bus, "out": out, "gain": gain})(act)
    m.metric("latency", bus.mean_latency)
    return out + 0.1 * spy


def _queue(m):
    arrivals, server = m.add("arrivals", Arrivals(rate=30.0)), m.add("server", Server())
    m.connect(arrivals, server)
    return 0.01 * server.length


def _sampled(m, x, gain):
    hold, noise = (
        m.add("hold", blocks.SampleHold(0.07, offset=0.01)),
        m.add("noise", blocks.WhiteNoise(0.01, 0.05)),
    )
    m.connect(-gain * x, hold)
    return hold + noise


def _delayed(m, x):
    m.connect(x, late := m.add("late", blocks.Delay(0.23)))
    return -sp.Max(late, -0.2)


def _stiff(m, x):
    fast = m.add("fast", blocks.Integrator())
    m.connect(-3e5 * (fast + fast**3 - x), fast)
    return -fast


@functools.cache
def mixed_model(number):
    rng, m = np.random.default_rng(number), ss.Model(f"mixed {number}")
    gain, x = m.param("gain", 1.0), m.add("x", blocks.Integrator(x0=1.0))
    terms = [-x + sp.sin(7 * ss.t) if number % 2 else -x]
    parts = {
        0.75: lambda: _network(m, rng, x, gain, number),
        0.35: lambda: _queue(m),
        0.4: lambda: _sampled(m, x, gain),
        0.3: lambda: _delayed(m, x),
        0.2: lambda: _stiff(m, x),
        0.25: lambda: sp.exp(-(((ss.t - 0.5) / 0.1) ** 2)),
    }
    terms += [part() for chance, part in parts.items() if rng.random() < chance]
    m.connect(gain * 0.1 + sum(terms), x)
    if rng.random() < 0.4:
        m.when("kick", ss.falls(x - 0.7), {x: x + 0.2})
        m.metric("peak", ss.maximum(sp.sin(5 * x)))
    m.metric("end", ss.final(x) + (ss.integral(x**2) if number % 3 else 0))
    return m


def assert_same(a, b):
    assert (list(a), a.solver, a.params) == (list(b), b.solver, b.params)
    np.testing.assert_array_equal(a.t, b.t)
    for name in a:
        np.testing.assert_array_equal(a[name], b[name], err_msg=name)
    np.testing.assert_equal((dict(a.metrics), dict(a.events)), (dict(b.metrics), dict(b.events)))
    if "a.misses" in a:
        for table in ("jobs", "summary", "messages", "traffic"):
            pd.testing.assert_frame_equal(getattr(a, table), getattr(b, table), check_exact=True)
        pd.testing.assert_series_equal(a.logs["a.drained"], b.logs["a.drained"])

"""Enabled and triggered subsystems hold and reset everything in them."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from pytest import approx

import symsim as ss
from symsim import blocks

t = ss.t


def test_reset_clears_a_delay_and_a_held_output():
    loop = ss.Model()
    x, late = loop.add("x", blocks.Integrator(1)), loop.add("late", blocks.Delay(1))
    loop.connect(x, late)
    loop.connect(-late, x)
    summing = ss.Model()
    held, x = summing.add("held", blocks.SampleHold(1, 0.5)), summing.add("x", blocks.Integrator())
    summing.connect(summing.input("u"), held)
    summing.connect(held, x)
    m = ss.Model()
    m.add("loop", loop, enable=(t < 2) | (t >= 3), reset=True)
    s = m.add("s", summing, enable=(t < 2) | (t >= 4), reset=True)
    m.connect(sp.Piecewise((10, t < 3), (0, True)), s.u)
    r = m.compile(jit=False).run(6.0, times=[1.5, 3.5, 4.5, 6])
    assert r["loop.x"][:3] == approx([0.5, 1, 0.5])
    assert r["s.x"] == approx([10, 0, 0, 0])


def counting():
    part = ss.Model()
    part.output("y", part.when("up", ss.rises(part.input("u") - 0.5)).count)
    return part


def test_edges_in_a_triggered_subsystem_show_at_the_same_trigger():
    part = counting()
    part.output("second", part.when("next", ss.rises(part["up.count"] - 0.5)).count)
    part.output("timed", part.when("late", ss.rises(t - 1.25)).count)
    m = ss.Model()
    s, after = m.add("s", part, trigger=ss.every(1)), m.add("after", blocks.SampleHold(1))
    m.connect(m.add("step", blocks.Step(0.5)), s.u)
    m.connect(s.y, after)
    r = m.compile(jit=False).run(2.5, times=[0.75, 1.5, 2.5])
    assert [r[each].tolist() for each in (s.y, s.second, after)] == [[0, 1, 1]] * 3
    assert r[s.timed].tolist() == [0, 0, 1]


def test_reset_takes_back_a_count_but_not_the_log():
    m = ss.Model()
    s = m.add("s", counting(), enable=(t < 2) | (t >= 3), reset=True)
    m.connect(sp.sin(2 * sp.pi * t), s)
    r = m.compile(jit=False).run(4.0, times=[1.9, 2.5, 4])
    assert r[s].tolist() == [2, 2, 1]
    assert r["s.up.time"] == approx([1 + 1 / 12, np.nan, 3 + 1 / 12], nan_ok=True)
    assert r.events["s.up"] == approx(np.array([0, 1, 3]) + 1 / 12)


def library(reset):
    """A subsystem with blocks that remember in every way, and others inside it."""
    part = ss.Model()
    u = part.input("u")
    inner = ss.Model()
    inner.connect(inner.input("u"), limiter := inner.add("limiter", blocks.RateLimiter(0.5)))
    inner.output("y", limiter)
    members = {
        "integrator": blocks.Integrator(x0=u if reset else 0.5),
        "filter": blocks.TransferFunction([1], [1, 1]),
        "delay": blocks.Delay(0.7, history=-1),
        "varying": blocks.Delay(0.6 + 0.2 * u, history=t, longest=1.0),
        "hold": blocks.SampleHold(0.5, 0.25),
        "unit": blocks.UnitDelay(0.25, x0=u if reset else 2),
        "fir": blocks.FIR([1, 2, 3], 0.25),
        "relay": blocks.Relay(0.8, -0.8),
        "limiter": blocks.RateLimiter(0.6),
        "play": blocks.Backlash(0.5),
    }
    handles = {name: part.add(name, block) for name, block in members.items()}
    handles["nested"] = part.add("nested", inner, enable=u > 0.2)
    handles["triggered"] = part.add("triggered", counting(), trigger=ss.every(0.25))
    for handle in handles.values():
        part.connect(u, handle)
    handles["counter"] = part.add("counter", blocks.Counter(0.5))
    handles["noise"] = part.add("noise", blocks.RandomNormal(0.5, offset=0.25))
    handles["event"] = part.when("event", ss.crosses(u - 0.1)).count
    for name, handle in handles.items():
        part.output(f"{name}_out", handle)
    return part, [f"s.{name}_out" for name in handles]


@pytest.mark.parametrize("reset", [False, True])
def test_subsystem_goes_on_as_if_never_disabled_or_as_if_new(reset):
    """Its input is one wave of the subsystem's own time, and another while it is disabled."""
    rng = np.random.default_rng(int(reset))
    off, pause = 0.5 * rng.integers(2, 4, 2)
    speed, phase = rng.uniform(2, 4), rng.uniform(0.5, 1)
    part, names = library(reset)
    shift = off + pause if reset else pause
    times = (0 if reset else off) + np.arange(0.013, 1.5, 0.1)

    def run(signal, at, **options):
        m = ss.Model()
        m.connect(signal, m.add("s", part, **options))
        return m.compile(jit=False).run(at[-1], times=at, record=names)

    def wave(time):
        return sp.sin(speed * time + phase)

    signal = sp.Piecewise((wave(t), t < off), (-0.9, t < off + pause), (wave(t - shift), True))
    paused = run(signal, times + shift, enable=(t < off) | (t >= off + pause), reset=reset)
    plain = run(wave(t), times)
    for name in names:
        assert_allclose(paused[name], plain[name], atol=2e-6, err_msg=name)

"""Initial values and other arguments that are signals."""

import math

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import symsim as ss
from symsim import blocks
from tests.models import driven

t = ss.t


def test_initial_value_is_the_signal_at_the_start_and_at_each_reset():
    m = ss.Model()
    u = m.add("u", blocks.Source(m.param("level", 2) + t))
    x = m.add("x", blocks.Integrator(x0=u))
    m.connect(u - x, x)
    again = m.add("again", blocks.Integrator(x0=u, reset="rises"))
    m.connect(0, again.u)
    m.connect(t - 1.5, again.reset)
    r = m.compile(jit=False).run(2.0, every=1)
    assert r[x][-1] == approx(3 + math.exp(-2))
    assert r[again] == approx([2, 2, 3.5])
    assert m.compile(jit=False).run(0.0, params={"level": 5})[x] == approx([5])


class Keeper(ss.Block):
    u = ss.Input()
    x = ss.State(2 * u)


def test_initial_values_see_samples_switches_loops_and_one_another():
    m = ss.Model()
    sampled, waiting = m.add("sampled", blocks.SampleHold(1)), m.add("w", blocks.SampleHold(1, 0.5))
    root, late = m.add("root", blocks.Gain(1)), m.add("late", blocks.Delay(1, history=t))
    m.connect(10 - root**3, root)
    signals = [sampled, waiting, m.add("step", blocks.Step(0, 5)), root, late]
    first = m.add("first", blocks.Integrator(x0=signals))
    second, seen = m.add("second", Keeper()), m.add("seen", blocks.SampleHold(1))
    unit = m.add("unit", blocks.UnitDelay(1, x0=first[0]))
    limiter = m.add("limiter", blocks.RateLimiter(1, y0=sampled))
    for target in (sampled, waiting, late, first, unit, limiter):
        m.connect(3 + t, target)
    m.connect(first[2], second)
    m.connect(second, seen)
    r = m.compile(jit=False).run(0.5, times=[0])
    assert r[first][0] == approx([3, 0, 5, 2, -1])
    assert [r[each][0] for each in (second, seen, unit, limiter)] == approx([10, 10, 3, 3])


def test_circle_of_initial_values_is_refused():
    m = ss.Model()
    held = m.add("held", blocks.SampleHold(1))
    x = m.add("x", blocks.Integrator(x0=held))
    m.connect(x, held)
    m.connect(1, x)
    with pytest.raises(ss.ModelError, match=r"initial value of .* depends on itself: .*x -> held"):
        m.compile(jit=False)


def test_initial_value_that_a_task_writes_is_warned_of():
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    u = cpu.output("u")

    @cpu.task(period=1.0)
    def write(rt):
        rt.write(u, 1.0)
        yield rt.execute(0.1)

    m.connect(0, m.add("x", blocks.Integrator(x0=u)))
    with pytest.warns(UserWarning, match="'x'.*before any task has run"):
        m.compile(jit=False)


def test_sensitivity_goes_through_an_initial_value():
    m = ss.Model()
    held = m.add("held", blocks.SampleHold(1))
    m.connect(m.param("a", 3) ** 2 + t, held)
    x = m.add("x", blocks.Integrator(x0=held))
    m.connect(-x, x)
    found = ss.analysis.sensitivities(m.compile(jit=False), 1.0, "a", every=1)
    assert found["x"]["a"][-1] == approx(6 / math.e)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (blocks.Saturation(t - 1, 0.5), r"t = 1.5 .*lower must not be above upper"),
        (blocks.DiscretePID(1, upper=1 - t, lower=0, period=0.75), r"t = 1.5 .*lower must not"),
    ],
)
def test_requirement_on_signals_ends_the_run_where_it_is_broken(block, message):
    with pytest.raises(ss.SimulationError, match=message):
        driven(block, 1).compile(jit=False).run(3.0)


def test_requirement_counts_only_while_the_block_needs_it():
    m = ss.Model()
    wave = sp.cos(2 * sp.pi * t)
    m.add("at_ticks", blocks.RandomNormal(1, std=wave))
    m.connect(5, m.add("enabled", blocks.Saturation(0, wave), enable=wave > 0.5))
    m.connect(5, m.add("touching", blocks.Saturation(-1, wave)))
    m.connect(0, m.add("at_start", blocks.Integrator(x0=t, upper=1)))
    assert m.compile(jit=False).run(2.0, times=[2])["touching"] == approx([1])
    with pytest.raises(ss.ModelError, match="x0 must not be above upper"):
        driven(blocks.Integrator(x0=2 + t, upper=1), 0).compile(jit=False)


def test_rate_limit_may_jump_but_not_drift():
    stepping = blocks.RateLimiter(sp.Piecewise((1, t < 1), (2, True)))
    assert driven(stepping, 9).compile(jit=False).run(2.0, every=1)["y"] == approx([0, 1, 3])
    for block in (blocks.RateLimiter(1 + t), blocks.Backlash(1 + t)):
        with pytest.raises(ss.ModelError, match=r"of 'y' .* changes with time"):
            driven(block, 9).compile(jit=False).run(1.0)


@pytest.mark.parametrize(
    "block",
    [
        blocks.TransferFunction([1], [1, 1 + t]),
        blocks.ZeroPoleGain([], [-1 - t]),
        blocks.Relay(1, -1, high=1 + t),
    ],
)
def test_argument_that_is_meant_to_be_constant_is_warned_of(block):
    with pytest.warns(UserWarning, match=r"The argument \w+ of 'y' .* changes with time"):
        driven(block, 1).compile(jit=False).run(0.0)


def test_frequency_that_varies_is_warned_of():
    m = ss.Model()
    m.add("y", blocks.Sine(frequency=t))
    with pytest.warns(UserWarning, match="Integrate a frequency"):
        r = m.compile(jit=False).run(1.0, every=0.25)
    assert r["y"] == approx(np.sin(2 * np.pi * r.t**2))

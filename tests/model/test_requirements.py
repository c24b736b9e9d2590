"""Requirements and windows of time, against closed forms and against rtamt."""

import functools
import math

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy.integrate import quad
from scipy.optimize import brentq

import symsim as ss
from symsim import analysis, blocks


def step_response(zeta, t):
    w = math.sqrt(1 - zeta**2)
    return 1 - np.exp(-zeta * t) * (np.cos(w * t) + zeta / w * np.sin(w * t))


def crossings(zeta, level):
    t = np.linspace(0, 20, 2001)
    before = t[np.flatnonzero(np.diff(step_response(zeta, t) > level))]
    return [
        brentq(lambda s: step_response(zeta, s) - level, a, a + 0.01, xtol=1e-14) for a in before
    ]


def second_order():
    m = ss.Model("second order")
    y = m.add("y", blocks.TransferFunction([1], [1, 2 * m.param("zeta", 0.5), 1]))
    m.connect(m.add("wanted", blocks.Constant(1.0)), y)
    m.metric("late peak", ss.maximum(y, after=5.0, until=15.0))
    m.require("low", ss.always(y < 1.2))
    m.require("settled", ss.always(abs(y - 1) < 0.05, after=10.0))
    m.require("brief", ss.at_most(y > 1.1, seconds=2.0))
    m.require("recovers", ss.whenever(y > 1.1, y < 1.0, within=m.param("within", 4.0)))
    m.require("cheap", ss.integral((1 - y) ** 2) < 1.1)
    return m


@functools.cache
def second_order_simulator():
    return second_order().compile(jit=False)


def ramp():
    m = ss.Model("ramp")
    x = m.add("x", blocks.Integrator())
    m.connect(1.0, x)
    return m, x


def rows(m, stop, **options):
    table = m.compile(jit=False).run(stop, times=[0], **options).requirements
    return {name: tuple(row) for name, *row in table.itertuples()}


def verdict(passed, margin, failed_at=math.nan):
    return passed, pytest.approx(margin, nan_ok=True), pytest.approx(failed_at, nan_ok=True)


@pytest.mark.parametrize("zeta", [0.15, 0.5])
def test_margins_and_first_failures_of_a_step_response(zeta):
    r = second_order_simulator().run(20.0, params={"zeta": zeta, "within": 3.1}, times=[0])
    turns = np.arange(1, 7) * math.pi / math.sqrt(1 - zeta**2)
    above, back = crossings(zeta, 1.1), crossings(zeta, 1.0)
    late = np.abs(step_response(zeta, np.append(turns[(turns > 10) & (turns < 20)], 10)) - 1)
    expected = {
        "low": (1.2 - step_response(zeta, turns[0]), (crossings(zeta, 1.2) or [0])[0]),
        "settled": (0.05 - late.max(), 10.0),
        "brief": (2.0 - (above[1] - above[0]), above[0] + 2.0),
        "recovers": (3.1 - (back[1] - above[0]), above[0] + 3.1),
        "cheap": (1.1 - quad(lambda t: (1 - step_response(zeta, t)) ** 2, 0, 20)[0], 20.0),
    }
    for name, (margin, time) in expected.items():
        row = r.requirements.loc[name]
        assert row["margin"] == pytest.approx(margin, abs=2e-7)
        assert row["passed"] == (margin > 0)
        assert row["failed_at"] == pytest.approx(time if margin < 0 else math.nan, nan_ok=True)
    inside = [5.0, 15.0, *turns[(turns > 5) & (turns < 15)]]
    assert r.metrics == {"late peak": pytest.approx(step_response(zeta, np.array(inside)).max())}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_margins_agree_with_rtamt_on_fine_traces():
    rtamt = pytest.importorskip("rtamt")
    m, dt = ss.Model(), 0.01
    a, b, c, low, high, after = (m.param(name, 1.0) for name in ("a", "b", "c", "p", "q", "after"))
    x, y = m.output("x", sp.sin(a * ss.t) + 0.5 * sp.cos(b * ss.t)), m.add("y", blocks.Integrator())
    m.connect(c * (x - y), y)
    m.require("band", ss.always((abs(y) < 1) & ((x < high) | (y > low)), after=after, until=7.0))
    m.require("brief", ss.at_most((x > high) | (y < -high), seconds=0.0))
    m.require("answered", ss.whenever(x > high, y < low, within=0.0))
    sim = m.compile(jit=False)

    def robustness(formula, r, ending=None):
        spec = rtamt.StlDiscreteTimeSpecification()
        for name in "xy":
            spec.declare_var(name, "float")
        spec.spec = formula
        spec.parse()
        trace = {name: [*r[name], *([ending[name]] if ending else [])] for name in "xy"}
        return spec.evaluate({"time": list(range(len(trace["x"]))), **trace})[0][1]

    for rng in map(np.random.default_rng, range(5)):
        p, q, start = rng.uniform(0.05, 0.3), rng.uniform(0.4, 0.9), int(rng.integers(1, 400))
        params = dict(zip("abc", rng.uniform(0.7, 3, 3), strict=True))
        r = sim.run(8.0, params=params | {"p": p, "q": q, "after": start * dt}, every=dt)
        margins = r.requirements["margin"]
        sampled = robustness(f"always[{start},700]((abs(y) < 1) and ((x < {q}) or (y > {p})))", r)
        # A sample is at most half a step from the least value, and no slope is above 4.5.
        assert sampled - 2.25 * dt <= margins["band"] <= sampled + 1e-6
        # rtamt has no margin in time, but its verdict must change at ours.
        for name, formula, ending in (
            ("brief", f"eventually[0,%d](not((x > {q}) or (y + {q} < 0)))", {"x": 0, "y": 0}),
            ("answered", f"(x > {q}) implies (eventually[0,%d](y < {p}))", {"x": 0, "y": -1}),
        ):
            samples = round(-margins[name] / dt)
            assert robustness(f"always({formula % (samples + 2)})", r, ending) > 0
            assert samples < 2 or robustness(f"always({formula % (samples - 2)})", r, ending) < 0


def test_every_metric_takes_a_window():
    m, x = ramp()
    a, b = m.param("a", 1.0), m.param("b", 3.0)
    for figure in (ss.final, ss.integral, ss.mean, ss.maximum, ss.minimum):
        m.metric(figure.__name__, figure(x**2, after=a, until=b))
    m.metric("from", ss.mean(x, after=a))
    m.metric("up to", analysis.overshoot(x, 2.0, until=b))
    m.when("halt", ss.rises(x - m.param("end", 9.0)), stop=True)
    sim = m.compile(jit=False)
    whole = {
        "final": 9,
        "integral": 26 / 3,
        "mean": 13 / 3,
        "maximum": 9,
        "minimum": 1,
        "up to": 0.5,
    }
    for stop in (3.0, 5.0):
        assert sim.run(stop).metrics == pytest.approx(whole | {"from": (1 + stop) / 2})
    cut = {"final": 4, "integral": 7 / 3, "mean": 7 / 3, "maximum": 4, "minimum": 1, "from": 1.5}
    assert sim.run(5.0, params={"end": 2.0}).metrics == pytest.approx(cut | {"up to": 0})
    assert np.isnan([sim.run(5.0, params={"end": 0.5}).metrics[name] for name in cut]).all()
    assert list(m.equations().states) == ["x"]


def test_derivatives_of_metrics_in_a_window_leave_requirements_out():
    m = ss.Model()
    x = m.add("x", blocks.Integrator())
    m.connect(m.param("k", 2.0), x)
    for figure in (ss.final, ss.mean, ss.maximum, ss.minimum):
        m.metric(figure.__name__, figure(x, after=1.0, until=3.0))
    m.require("low", ss.always(x < 1))
    slopes = analysis.sensitivities(m.compile(jit=False), 4.0, "k", record=[]).metrics
    expected = {"final": 3, "mean": 2, "maximum": 3, "minimum": 1}
    assert {name: each["k"] for name, each in slopes.items()} == pytest.approx(expected)
    # Data that ends before the windows do.
    fit = analysis.fit(m.compile(jit=False), "k", {"x": ([0.2, 0.4, 0.5], [0.6, 1.2, 1.5])})
    assert fit.params["k"] == pytest.approx(3)


def test_a_limit_that_is_only_reached_fails_if_the_comparison_is_strict():
    m, x = ramp()
    y = sp.Min(x, 1)
    m.require("strict", ss.always(y < 1))
    m.require("loose", ss.always(y <= 1))
    m.require("either", ss.always((y < 1) | (x >= 9)))
    m.require("equal", sp.Eq(ss.final(y), 1))
    m.require("just", ss.at_most((ss.t > 0.1) & (ss.t < 0.4), seconds=0.3))
    found = rows(m, 2.0)
    assert found["strict"] == found["either"] == verdict(False, 0, 1)
    assert [found[name] for name in ("loose", "equal", "just")] == [verdict(True, 0)] * 3


def test_stretches_and_waits_at_the_ends_of_windows_and_of_the_run():
    m, x = ramp()
    m.require("cut", ss.at_most(x > 1, seconds=1.5, after=2.0, until=4.0))
    m.require("open", ss.at_most(x > 4, seconds=3.0))
    m.require("followed", ss.whenever(x > 1, x > 4, within=2.0, until=2.0))
    m.require("waiting", ss.whenever(x > 4, x > 9, within=3.0))
    m.require("from the start", ss.whenever(x < 1, x > 2, within=1.5))
    m.require("never asked", ss.whenever(x < 1, x > 9, within=1.0, after=2.0))
    assert rows(m, 5.0) == {
        "cut": verdict(False, -0.5, 3.5),
        "open": verdict(True, 2),
        "followed": verdict(False, -1, 3),
        "waiting": verdict(True, 2),
        "from the start": verdict(False, -0.5, 1.5),
        "never asked": verdict(True, 1),
    }


def test_a_nan_or_a_failed_run_never_passes():
    m, x = ramp()
    gap = sp.sqrt((x - 1) * (x - 2))
    m.require("always", ss.always(gap < 9))
    m.require("either", ss.always((gap < 9) | (x < 9)))
    m.require("brief", ss.at_most(gap > 9, seconds=1.0))
    m.require("answered", ss.whenever(gap > 9, x > 0, within=1.0))
    m.require("metric", (ss.maximum(gap) < 9) | (ss.final(x) < 0))
    assert list(rows(m, 3.0).values()) == [verdict(False, math.nan)] * 5
    m = ss.Model()
    x = m.add("x", blocks.Integrator(1.0))
    m.connect(x**2, x)
    m.require("positive", ss.always(x > 0))
    with pytest.raises(ss.SimulationError) as error:
        m.compile(jit=False).run(2.0)
    assert not error.value.result.requirements["passed"].any()


def test_each_element_of_a_vector_in_each_subsystem_must_meet_it():
    inner = ss.Model("inner")
    x = inner.add("x", blocks.Integrator([0.0, 0.0]))
    inner.connect([1.0, inner.param("rate", 0.5)], x)
    inner.require("low", ss.always(x < 2))
    inner.require("brief", ss.at_most(x > 1, seconds=1.0))
    m = ss.Model()
    m.add("a", inner), m.add("b", inner, params={"rate": 4.0})
    assert rows(m, 3.0) == {
        "a.low": verdict(False, -1, 2),
        "b.low": verdict(False, -10, 0.5),
        "a.brief": verdict(False, -1, 2),
        "b.brief": verdict(False, -1.75, 1.25),
    }


def test_requirements_on_tasks_networks_and_what_tasks_write():
    m = ss.Model()
    cpu, other = m.add("cpu", ss.Kernel()), m.add("other", ss.Kernel())
    bus = m.add("bus", ss.networks.Link(delay=0.02))
    bus.attach(cpu, other)
    u = cpu.output("u")

    @cpu.task(period=0.1)
    def pulse(rt):
        rt.write(u, 1.0)
        yield rt.execute(0.01 + 0.1 * rt.now)
        rt.write(u, 0.0)
        rt.send(bus, other, 0.0)

    m.require("no misses", pulse.misses <= 0)
    m.require("quick", pulse.max_response < 0.04)
    m.require("prompt", bus.max_latency < 0.03)
    m.require("off", ss.always(u < 0.5, after=0.15))
    m.require("brief", ss.at_most(u > 0.5, seconds=0.025))
    assert rows(m, 0.49) == {
        "no misses": verdict(True, 0),
        "quick": verdict(False, -0.01, 0.49),
        "prompt": verdict(True, 0.01),
        "off": verdict(False, -0.5, 0.2),
        "brief": verdict(False, -0.025, 0.225),
    }


def test_a_signal_that_saturates_again_and_again_stays_within_its_limit():
    m = ss.Model()
    u = m.add("u", blocks.Saturation(-2, 2))
    m.connect(1e4 * sp.sin(3 * ss.t), u)
    x = m.add("x", blocks.Integrator(lower=-0.3, upper=0.3))
    m.connect(u, x)
    m.require("command", ss.always(abs(u) <= 2))
    m.require("state", ss.always(abs(x) <= 0.3))
    m.require("later", ss.always(u + sp.Max(ss.t - 8.5, 0) <= 2))
    m.require("never beyond", ss.at_most(u > 2, seconds=0.0))
    m.require("at the limit", ss.at_most(u >= 2, seconds=2.0))
    assert rows(m, 9.0) == {
        "command": (True, 0, pytest.approx(math.nan, nan_ok=True)),
        "state": verdict(True, 0),
        "later": verdict(False, -0.5, 8.5),
        "never beyond": verdict(True, 0),
        "at the limit": verdict(True, 2 - (math.pi - 2 * math.asin(2e-4)) / 3),
    }


def test_a_run_that_slides_is_on_its_surface_and_has_the_mean_of_what_chatters():
    m = ss.Model()
    v = m.add("v", blocks.Integrator(1.0))
    u = m.output("u", -sp.sign(v))
    m.connect(u + 0.25 * sp.Max(ss.t - 1, 0), v)  # It slides from 1 on, with u = (1 - t) / 4.
    m.require("forwards", ss.always(v >= 0))
    m.require("stops", ss.at_most(v > 0, seconds=1.5))
    m.require("stands", ss.at_most(v <= 0, seconds=1.5))
    m.require("gentle", ss.always(u > -0.25, after=1.5))
    m.require("brief", ss.at_most(u > -0.25, seconds=2.0))
    assert rows(m, 3.0) == {
        "forwards": verdict(True, 0),
        "stops": verdict(True, 0.5),
        "stands": verdict(False, -0.5, 2.5),
        "gentle": verdict(False, -0.25, 2),
        "brief": verdict(True, 1),
    }


def test_saved_models_runs_and_results_keep_their_requirements(tmp_path):
    sim, params = second_order_simulator(), {"zeta": 0.2}
    whole = sim.run(20.0, params=params, times=[0])
    second_order().save(tmp_path / "model.json")
    loaded = ss.Model.load(tmp_path / "model.json").compile(jit=False)
    run = sim.start(params=params, times=[0])
    run.advance(3.0)  # Inside a stretch and a wait, and before a window.
    assert run.result().requirements.query("not passed").index.tolist() == ["low", "settled"]
    run.save(tmp_path / "run.json")
    later = loaded.restore(tmp_path / "run.json")
    later.advance(20.0)
    later.result().save(tmp_path / "result.npz")
    again = ss.Result.load(tmp_path / "result.npz")
    pd.testing.assert_frame_equal(again.requirements, whole.requirements, check_exact=True)
    assert again.metrics == whole.metrics
    assert "low FAILED" in repr(again) and "FAILED" in again._repr_html_()


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda m, x: ss.maximum(x, after=2, until=2), "window from 2 s to 2 s is empty"),
        (lambda m, x: ss.always(x < 1, until=0), "is empty"),
        (lambda m, x: ss.mean(x, after=-1), "after= is -1"),
        (lambda m, x: m.require("r", ss.maximum(x)), "'r' is Maximum.*not a comparison"),
        (lambda m, x: m.require("r", x), "not a comparison"),
        (lambda m, x: m.require("r", ss.final(x) == 1), "is False, not a comparison.*sp.Eq"),
        (lambda m, x: m.require("r", "x < 1"), "not a comparison"),
        (lambda m, x: ss.always(x - 1), "ss.always is x - 1, not a comparison"),
        (lambda m, x: ss.whenever(x > 1, x, 1), "not a comparison"),
        (lambda m, x: ss.at_most(x > 1, -1), "seconds= is -1"),
        (lambda m, x: ss.always(x > 1) & ss.always(x < 2), "cannot be combined"),
        (lambda m, x: m.require("r", x < 1), "'r' changes with time.*ss.always"),
        (lambda m, x: m.require("r", ss.always(x < ss.final(x))), "figure of the whole run"),
        (lambda m, x: m.require("r", ss.always(ramp()[1] < 1)), "another model"),
        (lambda m, x: m.require("status", ss.always(x < 1)), "reserved"),
        (lambda m, x: m.require("r", ss.always(x < 1, after=x)), "window of 'r' changes"),
        (lambda m, x: m.require("r", ss.at_most(x < 1, x)), "'r' allows changes"),
    ],
)
def test_what_is_no_requirement_or_no_window_is_refused_with_its_line(declare, message):
    m, x = ramp()
    with pytest.raises(ss.ModelError, match=message) as error:
        declare(m, x)
        m.compile(jit=False)
    assert "test_requirements.py" in str(error.value)


def test_a_window_past_the_stop_time_or_emptied_by_a_parameter_is_refused():
    with pytest.raises(ss.OptionError, match=r"'late peak'.*closes at 15 s.*stops at 12 s"):
        second_order_simulator().run(12.0)
    m, x = ramp()
    m.require("late", ss.always(x < 9, after=2 * m.param("a", 1.0), until=m.param("b", math.inf)))
    sim = m.compile(jit=False)
    with pytest.raises(ss.OptionError, match=r"'late'.*opens at 2 s"):
        sim.run(2.0)
    with pytest.raises(ss.OptionError, match="opens at 8 s"):
        sim.sweep(5.0, grid={"a": [1, 4, 2]})
    with pytest.raises(ss.SimulationError, match="after < until"):
        sim.run(5.0, params={"b": 1.0})

"""Timers that start in the past, and the budget of a task that was given none."""

import math

import pytest
from pytest import approx

import symsim as ss


def starts(result, task):
    jobs = result.jobs
    return jobs[jobs.task == task].release.tolist()


@pytest.fixture(scope="module", params=[True, False], ids=["jit", "plain"])
def timers(request):
    m = ss.Model()
    clock = {name: m.param(name, 0.0) for name in ("drift", "clock_offset")}
    cpu = m.add("cpu", ss.Kernel(**clock))
    at, period, wait = m.param("at", 0.0), m.param("period", 0.1), m.param("wait", 1.05)
    timer = cpu.timer("timer", "ring")

    @cpu.handler()
    def ring(rt):
        pass

    @cpu.task(releases=[0])
    def starter(rt):
        yield rt.execute(wait)
        rt.start_timer(timer, at, period)

    return m.compile(jit=request.param)


@pytest.mark.parametrize(
    ("params", "stop", "expected"),
    [
        ({}, 1.35, [1.1, 1.2, 1.3]),
        ({"wait": 1.1}, 1.35, [1.1, 1.2, 1.3]),
        ({"wait": 1.1 + 1e-12}, 1.35, [1.2, 1.3]),
        ({"wait": 1.1 - 1e-12}, 1.35, [1.1, 1.2, 1.3]),
        ({"at": -0.23}, 1.2, [1.07, 1.17]),
        ({"at": 1.05}, 1.2, [1.05, 1.15]),
        ({"at": 1.22}, 1.35, [1.22, 1.32]),
        ({"period": 1 / 3}, 2.1, [1.333333333333, 1.666666666667, 2.0]),
        ({"period": 1 / 3, "wait": 1.666666666667}, 2.1, [1.666666666667, 2.0]),
        # Local time is 1.25 t, and is 1.3125 at the call.
        ({"drift": 0.25}, 1.3, [1.12, 1.2, 1.28]),
        # Local time is 1.25 t + 7.03, and is 8.3425 at the call.
        ({"drift": 0.25, "clock_offset": 7.03}, 1.2, [1.096, 1.176]),
        # The starter is released at t = 0.52.
        ({"clock_offset": -0.52}, 1.75, [1.62, 1.72]),
        ({"wait": 1e5}, 1e5 + 0.15, [1e5, 1e5 + 0.1]),
        ({"wait": 1e5, "at": 1e5 - 0.1 - 0.1 - 0.1}, 1e5 + 0.05, [1e5]),
        # These have no phase to keep.
        ({"period": math.inf}, 2.0, [1.05]),
        ({"at": -1e300}, 1.2, [1.05, 1.15]),
    ],
)
def test_a_timer_that_starts_in_the_past_keeps_its_phase(timers, params, stop, expected):
    fired = starts(timers.run(stop, params=params), "ring")
    assert fired == approx(expected, rel=1e-15, abs=1e-13)


def test_a_declared_timer_keeps_its_phase_too():
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel(clock_offset=1.05))
    for name, options in {"a": {"at": 0.0}, "b": {"at": -0.02}, "c": {}}.items():
        cpu.timer(f"timer {name}", cpu.handler(name=name)(nothing), period=0.1, **options)
    r = m.compile(jit=False).run(0.16)
    assert starts(r, "a") == starts(r, "c") == approx([0.05, 0.15])
    assert starts(r, "b") == approx([0.03, 0.13])


@pytest.mark.parametrize("offset", [1e4, 86400.0, 1.7e9])
def test_a_large_clock_offset_loses_no_release_at_the_start(offset):
    m = ss.Model()
    m.add("cpu", ss.Kernel(clock_offset=offset)).task(period=0.1)(nothing)
    assert starts(m.compile(jit=False).run(0.15), "nothing") == approx([0.0, 0.1], abs=1e-6)


def nothing(rt):
    pass


def work(rt):
    yield rt.execute(0.5)


def overrunning(**options):
    """Options that are pairs become parameters."""
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    options = {k: m.param(*v) if isinstance(v, tuple) else v for k, v in options.items()}
    overrun = cpu.handler(name="overrun")(nothing)
    cpu.task(on_overrun=overrun, **options)(work)
    m.metric("overruns", overrun.jobs)
    return m.compile(jit=False)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"period": 1.0, "deadline": 0.2}, [0.2, 1.2]),
        # The jobs run from 0, 0.5, 1.0 and 1.5.
        ({"period": 0.4}, [0.4, 0.9, 1.4]),
        ({"period": 1.0}, []),
        ({"releases": [0.0]}, []),
        ({"period": 1.0, "deadline": 0.2, "budget": 0.3}, [0.3, 1.3]),
        ({"period": 1.0, "deadline": 0.2, "budget": ("budget", math.inf)}, []),
        ({"period": 1.0, "deadline": 0.2, "budget": math.inf}, []),
    ],
)
def test_with_no_budget_a_job_overruns_once_it_has_executed_for_its_deadline(options, expected):
    assert starts(overrunning(**options).run(1.6), "overrun") == approx(expected)


def test_the_default_budget_follows_a_parameter():
    sim = overrunning(period=1.0, deadline=("deadline", 0.2))
    ds = sim.sweep(1.35, grid={"deadline": [0.2, 0.4, 0.6]})
    assert ds["overruns"].values.tolist() == [2, 1, 0]
    run = sim.start()
    run.advance(0.9)
    run.advance(1.9, params={"deadline": 0.3})
    assert starts(run.result(), "overrun") == approx([0.2, 1.3])

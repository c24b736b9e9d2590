import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from pytest import approx
from scipy.linalg import expm
from scipy.special import gammainc

import symsim as ss
from symsim import blocks
from tests.models import driven, lag


def two_lags():
    m = ss.Model("two lags")
    first = m.add("first", lag())
    second = m.add("second", lag(), params={"tau": 0.5})
    m.connect(1.0, first)
    m.connect(first, second)
    return m, second


def test_subsystems_have_their_own_parameters():
    r = two_lags()[0].compile().run(5.0, params={"first.tau": 2.0})
    assert_allclose(r["first.x"], 1 - np.exp(-r.t / 2), atol=1e-14)
    assert_allclose(r["second.y"], 1 - (4 * np.exp(-r.t / 2) - np.exp(-2 * r.t)) / 3, atol=1e-14)


def test_subsystems_nest_and_take_parameters_events_and_metrics_along():
    inner, second = two_lags()
    inner.output("second", second)
    inner.metric("end", ss.final(second))
    inner.when("half", ss.rises(second.x - 0.25))
    m = ss.Model()
    k = m.param("k", 1)
    a = m.add("a", inner, params={"first.tau": k / 2})
    m.add("b", inner)
    sim = m.compile()
    r = sim.run(2.0)
    assert r.metrics == approx({"a.end": gammainc(2, 4), "b.end": (1 - np.exp(-2)) ** 2})
    assert r.events["b.half"] == approx([np.log(2)])
    assert r[a.first.x][-1] == approx(1 - np.exp(-4)) and r[a][-1] == r.metrics["a.end"]
    for params in ({"k": 2}, {"a.first.tau": 1}):
        assert sim.run(2.0, params=params).metrics["a.end"] == approx(r.metrics["b.end"])


def chain(count, part, **options):
    m, signal = ss.Model(), 1.0
    for k in range(count):
        stage = m.add(f"s{k}", part, **{name: value(k) for name, value in options.items()})
        m.connect(signal, stage)
        signal = stage
    return m


def test_like_subsystems_become_loops():
    short, long = (chain(count, lag()).compile() for count in (20, 500))
    assert len(long.source.splitlines()) == len(short.source.splitlines())
    r = long.run(500.0, every=250, record=["s249", "s499.x"])
    assert_allclose(r["s499.x"], gammainc(500, r.t), atol=1e-12)


def test_like_subsystems_that_feed_straight_through_become_loops_too():
    part = ss.Model()
    u, gain = part.input("u"), part.add("gain", blocks.Gain(1))
    part.connect(sp.sin(u), gain)
    part.output("y", sp.tanh(gain) + ss.t)
    short, long = (
        chain(n, part, params=lambda k: {"gain.k": 1.5 + k / 1000}).compile() for n in (20, 300)
    )
    assert len(long.source.splitlines()) == len(short.source.splitlines())
    expected = 1.0
    for k in range(300):
        expected = np.tanh((1.5 + k / 1000) * np.sin(expected)) + 2
    assert long.run(2.0, every=2)["s299"][-1] == approx(expected, rel=1e-13)


def test_vectors_pass_through_scalar_subsystems_and_become_loops():
    taus = np.linspace(0.5, 2, 300)
    m = ss.Model()
    m.connect(1, m.add("lags", lag(), params={"tau": taus}))
    sim = m.compile()
    assert len(sim.source.splitlines()) < 80
    assert_allclose(sim.run(1.0, every=1)["lags"][-1], 1 - np.exp(-1 / taus))


def test_large_matrices_become_loops():
    rng = np.random.default_rng(0)
    a = np.tril(rng.choice([-1, 0, 1, 0.3], (60, 60))) / 1.0 - 4 * np.eye(60)
    x0 = rng.normal(size=60)
    sim = driven(blocks.StateSpace(a, np.zeros(60), np.eye(60), x0=x0), 0).compile()
    assert len(sim.source.splitlines()) < 900
    assert_allclose(sim.run(1.0, every=1)["y"][-1], expm(a) @ x0, atol=1e-11)


def test_joining_splitting_indexing_and_matrix_products():
    m = ss.Model()
    v, matrix = m.output("v", [ss.t, 2, [3, 4]]), m.param("matrix", [[1, 0, 0, 2], [0, 1, 1, 0]])
    m.output("mixed", [v[-1], v[::2], matrix @ v, np.ones(4) @ v, matrix[0, 3], v @ v])
    m.output("scaled", np.arange(4) * v + 1)
    m.connect(v, m.add("total", blocks.Sum("-")))
    m.connect(v[1:], m.add("volume", blocks.Product("*")))
    r = m.compile().run(1.0, times=[1], params={"matrix[1, 2]": 10})
    assert r["mixed"][0].tolist() == [4, 1, 3, 9, 32, 10, 2, 30]
    assert r["scaled"][0].tolist() == [1, 3, 7, 13]
    assert (r["total"][0], r["volume"][0], r["v[2]"][0]) == (-10, 24, 3)


def accumulator():
    part = ss.Model()
    u, last = part.input("u"), part.add("last", blocks.UnitDelay(None))
    part.connect(part.output("total", last + u), last)
    return part


def test_triggered_subsystem_runs_at_its_edges_and_holds_between():
    m = ss.Model()
    s = m.add("s", accumulator(), trigger=ss.rises(-sp.cos(sp.pi * ss.t)))
    m.connect(ss.t, s)
    assert m.compile().run(5.0, every=1)["s"] == approx([0, 0.5, 0.5, 3, 3, 7.5])


def test_triggered_subsystem_between_samplers_adds_no_delay():
    m = ss.Model()
    before, after = m.add("before", blocks.SampleHold(1)), m.add("after", blocks.SampleHold(1))
    s = m.add("s", accumulator(), trigger=ss.rises(m.add("pulse", blocks.Pulse(1, 0.5, period=2))))
    m.connect(ss.t, before)
    m.connect(before, s)
    m.connect(s, after)
    assert m.compile().run(5.0, every=1)["after"].tolist() == [0, 1, 1, 4, 4, 9]


@pytest.mark.parametrize(
    ("reset", "clock", "ticks"),
    [
        (False, [0.5, 1, 1, 1, 1.5, 2], [2, 2, 2, 3, 4, 4]),
        (True, [0.5, 1, 1, 0, 0.5, 1], [2, 2, 2, 1, 2, 2]),
    ],
)
def test_enabled_subsystem_holds_its_states_and_outputs(reset, clock, ticks):
    part = ss.Model()
    part.connect(1, x := part.add("x", blocks.Integrator()))
    part.output("clock", x)
    part.output("ticks", part.add("n", blocks.Counter(0.5)))
    part.output("seen", part.input("u"))
    m = ss.Model()
    square = m.add("square", blocks.Square(2))
    m.connect(square + ss.t, m.add("s", part, enable=square, reset=reset))
    r = m.compile().run(3.0, times=[0.5, 1, 1.5, 2, 2.5, 3])
    assert r["s.clock"] == approx(clock)
    assert r["s.ticks"].tolist() == ticks
    assert r["s.seen"] == approx([1.5, 2, 2, 3, 3.5, 4])


@pytest.mark.parametrize(
    ("reset", "expected"), [(False, [0, 1, 1, 1, 2, 3]), (True, [0, 1, 1, 0, 1, 2])]
)
@pytest.mark.parametrize("block", [blocks.Integrator(), blocks.RateLimiter(1)])
def test_block_under_a_condition_rests_while_that_is_false(block, reset, expected):
    m = ss.Model()
    y = m.add("y", block, enable=(ss.t < 1) | (ss.t > 3), reset=reset)
    m.connect(1 if isinstance(block, blocks.Integrator) else 9, y)
    values = m.compile().run(5.0, every=1)["y"]
    # A state that is its block's output shows its reset at once.
    is_state = reset and isinstance(block, blocks.Integrator)
    assert values == approx([0, 0, 0, 0, 1, 2] if is_state else expected)

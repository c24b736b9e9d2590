import itertools
import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy.integrate import quad
from scipy.linalg import expm
from scipy.optimize import brentq

import symsim as ss
from symsim import analysis, blocks
from tests.models import ode


def uncompiled(m, stop, solver="auto", **options):
    return m.compile(solver, jit=False).run(stop, progress=False, **options)


@pytest.mark.parametrize(
    ("solver", "step", "error"),
    [("auto", None, 1e-12), ("rodas5p", None, 1e-6), ("bdf", None, 1e-6), ("euler", 1e-4, 1e-3)],
)
def test_dry_friction_brings_a_mass_to_rest(solver, step, error):
    """Each half period takes 0.3 off the amplitude: 1, 0.7, 0.4, 0.1."""
    m = ode(lambda m, x, v: [v, -x - 0.15 * sp.sign(v)], x=1, v=0)
    r = m.compile(solver).run(20.0, step=step)
    assert (r["x"][-1], r["v"][-1]) == (approx(-0.1, abs=error), 0)
    assert_allclose(r.sliding["v.u"], [[3 * math.pi, 20]], atol=10 * error)


def test_signals_are_means_and_every_way_to_write_a_switch_slides_alike():
    def rates(m, a, b, c, d):
        scaled = m.add("scaled", blocks.Gain(m.param("gain", -3.0)))
        m.connect(c, scaled)
        u = m.output("u", sp.sign(a))
        m.output("above", a > 0)
        m.metric("square", ss.mean(u**2))
        halves = sp.Piecewise((1, b > 0), (-1, b < 0), (7, True))
        return (
            0.5 - u,
            0.5 - halves,
            0.5 + (sp.sign(scaled) - sp.sign(c)) / 2,
            1.5 - 2 * sp.Heaviside(d),
        )

    r = uncompiled(ode(rates, a=1, b=1, c=1, d=1), 4.0, times=[1, 3, 4])
    assert [r[name].tolist() for name in "abcd"] == [[approx(0.5), 0, 0]] * 4
    assert (r["u"], r["above"]) == (approx([1, 0.5, 0.5]), approx([1, 0.75, 0.75]))
    assert r.metrics["square"] == approx(1)
    assert len(r.sliding) == 4


def belt():
    m = ss.Model("belt")
    x, v = m.add("x", blocks.Integrator()), m.add("v", blocks.Integrator(0.1))
    friction = m.add("friction", blocks.Friction(1.0, static=m.param("static", 1.5)))
    m.connect(v, x)
    m.connect(v - 0.1, friction)
    m.connect(-x - friction, v)
    m.when("slips", ss.falls(v - 0.1))
    m.metric("most", ss.maximum(-friction))
    m.metric("end", ss.final(x))
    return m


def test_stick_slip_over_a_hundred_slips(tmp_path):
    """The belt takes the mass from 0.5 to 1.5. It swings about 1 until it has the belt's speed."""
    slip = 2 * math.pi - 2 * math.atan(5)
    starts = 15 + (10 + slip) * np.arange(100)
    r = belt().compile().run(starts[-1] + slip + 4)
    stuck = np.column_stack([[0, *starts + slip], [*starts, r.t[-1]]])
    assert_allclose(r.sliding["friction"], stuck, rtol=0, atol=1e-9)
    assert (r.metrics["end"], r.metrics["most"]) == approx((0.9, 1.5), abs=1e-9)
    is_stuck = np.searchsorted(stuck.ravel(), r.t, "right") % 2 == 1
    assert_array_equal(r["v"][is_stuck], 0.1)
    assert_allclose(r["friction"][is_stuck], -r["x"][is_stuck], atol=1e-14)
    assert r.solver == "exact"
    r.save(tmp_path / "result.npz")
    assert_array_equal(
        ss.Result.load(tmp_path / "result.npz").sliding["friction"], r.sliding["friction"]
    )


def test_a_stuck_run_goes_on_to_the_bit_after_a_pause_in_a_file_and_in_a_sweep(tmp_path):
    sim = belt().compile()
    whole, run = sim.run(60.0, every=1), sim.start(every=1)
    for pause in (7.0, 16.0, 25.0):
        run.advance(pause)
        run.save(tmp_path / "run.json")
        run = belt().compile().restore(tmp_path / "run.json")
    run.advance(60.0)
    assert_array_equal(run.result()["x"], whole["x"])
    assert_array_equal(run.result().sliding["friction"], whole.sliding["friction"])
    statics = np.linspace(1, 3, 41)
    ends = [sim.run(60.0, params={"static": each}).metrics["end"] for each in statics]
    assert_array_equal(sim.sweep(60.0, grid={"static": statics})["end"], ends)

    run = sim.start(every=1)
    run.advance(12.0)
    run.advance(13.0, params={"static": 1.1})
    assert run.result().sliding["friction"].tolist() == [[0, 12]]


@pytest.mark.parametrize("with_blocks", [True, False])
def test_two_stacked_bodies_start_together_and_then_part(with_blocks):
    """A force t on the lower one, of mass 2, overcomes the floor at 3 and the upper one at 6."""

    def rates(m, low, top):
        if not with_blocks:
            return (ss.t - 3 * sp.sign(low) - sp.sign(low - top)) / 2, -sp.sign(top - low)
        floor, between = m.add("floor", blocks.Friction(3)), m.add("between", blocks.Friction(1))
        m.connect(low, floor)
        m.connect(low - top, between)
        return (ss.t - floor - between) / 2, between

    r = uncompiled(ode(rates, low=0, top=0), 8.0, times=[2, 5, 8])
    assert r["low"] == approx([0, 4 / 6, 4.5], abs=1e-9)
    assert r["top"] == approx([0, 4 / 6, 3.5], abs=1e-9)
    assert r["low"][1] == r["top"][1]
    assert sorted(spans[-1, 1] for spans in r.sliding.values()) == approx([3, 6], abs=1e-9)


def test_frictions_on_one_shaft_break_away_together():
    def rates(m, w):
        motor = m.add("motor", blocks.Friction(1, static=2))
        load = m.add("load", blocks.Friction(3, static=6))
        m.connect(w, motor)
        m.connect(-w / 3, load)
        m.output("turning", w > 0)
        return ss.t - motor + load / 3

    r = uncompiled(ode(rates, w=0), 5.0, times=[3.9, 5])
    assert r["w"] == approx([0, 2.5])
    assert r["turning"].tolist() == [0, 1]


def test_sliding_mode_controller_tracks_through_a_disturbance():
    def rates(m, x, v):
        e, slope = x - sp.sin(ss.t), v - sp.cos(ss.t)
        u = m.output("u", -2 * slope - sp.sin(ss.t) - 2 * sp.sign(slope + 2 * e))
        m.connect(u, m.add("logged", blocks.SampleHold(0.5)))
        return v, u + 0.5 * sp.sin(3 * ss.t)

    def surface(t):
        return 2 - 2 * t + (1 - math.cos(3 * t)) / 6

    r = ode(rates, x=1, v=1).compile().run(30.0, every=0.5)
    reached, t = brentq(surface, 0, 2, xtol=1e-14), r.t[3:]
    then = 1 + quad(lambda s: math.exp(2 * s) * surface(s), 0, reached)[0]
    e = then * np.exp(-2 * t)
    assert_allclose(r.sliding["u"], [[reached, 30]], rtol=1e-6)
    assert_allclose(r["x"][3:], np.sin(t) + e, atol=1e-6)
    for name in ("u", "logged"):
        assert_allclose(r[name][3:], 4 * e - np.sin(t) - 0.5 * np.sin(3 * t), atol=1e-6)


def test_a_run_stays_on_a_curved_surface():
    def rates(m, x, y):
        out = sp.sign(x**2 + y**2 - 1)
        return -y + (0.5 - out) * x, x + (0.5 - out) * y

    r = ode(rates, x=0.5, y=0).compile().run(1000.0, times=[1000])
    assert r["x"] ** 2 + r["y"] ** 2 == approx(1, abs=1e-14)
    assert r.sliding["x.u"] == approx(np.array([[math.log(2) / 1.5, 1000]]))


def test_a_limit_after_a_switch_acts_on_each_side_and_not_on_the_mean():
    """The limit makes the two sides -1 and 1, so the run leaves when the drift reaches 1."""

    def rates(m, x):
        limited = m.add("limited", blocks.Saturation(-1, 1))
        m.connect(x - 3 * sp.sign(x), limited)
        m.metric("square", ss.mean(limited**2))
        return limited + ss.t / 2

    r = uncompiled(ode(rates, x=0.75), 3.0, times=[1.5, 3])
    assert r["x"] == approx([0, 0.25], abs=1e-9)
    assert r["limited"] == approx([-0.75, -1])
    assert r.metrics["square"] == approx(1)


def test_an_integrator_holds_its_limit_against_an_input_that_chatters():
    def rates(m, x):
        total = m.add("total", blocks.Integrator(upper=2))
        m.connect(sp.sign(x), total)
        return 0.5 - sp.Heaviside(ss.t - 6) - sp.sign(x)

    r = uncompiled(ode(rates, x=0), 8.0, times=[2, 5, 8])
    assert r["total"] == approx([1, 2, 1])


def test_switches_that_multiply_one_another_slide_together():
    """The shares a and b of the positive sides have a b = 0.12 and b = a + 0.1."""

    def rates(m, x, y):
        a, b = m.output("a", x > 0), m.output("b", y > 0)
        return 0.12 - a * b + (b - a - 0.1), a + 0.1 - b

    r = uncompiled(ode(rates, x=0.1, y=-0.2), 9.0, times=[9])
    assert (r["x"][0], r["y"][0]) == (0, 0)
    assert (r["a"][0], r["b"][0]) == approx((0.3, 0.4))


def test_a_spiral_that_ends_in_finite_time_comes_to_rest():
    """|x| + |y| falls at the rate 2."""
    m = ode(lambda m, x, y: [2 * sp.sign(y) - sp.sign(x), -2 * sp.sign(x) - sp.sign(y)], x=1, y=0.3)
    r = uncompiled(m, 2.0, times=[0.5, 2])
    assert abs(r["x"]) + abs(r["y"]) == approx([0.3, 0], abs=1e-9)
    assert [spans[-1, 0] for spans in r.sliding.values()] == approx([0.65, 0.65])


def test_dead_time_holds_the_three_currents_of_an_inverter_at_zero():
    """Any two of them fix the third. They start when a line voltage exceeds twice the loss."""

    def rates(m, a, b):
        poles = [u - sp.sign(i) for u, i in zip((ss.t, 0, -ss.t), (a, b, -a - b), strict=True)]
        return [pole - sum(poles) / 3 for pole in poles[:2]]

    r = uncompiled(ode(rates, a=0.1, b=-0.03), 3.0, times=[0.9, 3])
    assert r["a"] == approx([0, 2], abs=1e-9)
    assert r["b"] == approx([0, 0], abs=1e-9)


def test_a_relay_slides_in_just_the_runs_in_which_it_has_no_hysteresis():
    def rates(m, x):
        width = m.param("width", 0.0)
        relay = m.add("relay", blocks.Relay(width, -width, high=1, low=-1))
        m.connect(-x, relay)
        m.when("on", ss.rises(relay))
        return relay + 0.5

    sim = ode(rates, x=1).compile(jit=False)
    sliding, cycling = (sim.run(4.0, every=1, params={"width": each}) for each in (0, 0.15))
    assert (sliding["x"], sliding["relay"][-1]) == (approx([1, 0.5, 0, 0, 0]), approx(-0.5))
    assert cycling.events["on"] == approx([2.3, 3.1, 3.9])
    assert not cycling.sliding


def test_a_loop_slides_along_the_step_of_a_quantiser():
    """The levels 1, 0.75 and 0.5 give the rates -0.7, -0.45 and -0.2, and 0.25 gives 0.05."""

    def rates(m, x):
        m.connect(x, level := m.add("level", blocks.Quantiser(0.25)))
        return 0.3 + 0.5 * sp.Heaviside(ss.t - 3) - level

    r = uncompiled(ode(rates, x=1), 9.0, times=[2.5, 9])
    assert (r["x"], r["level"]) == (approx([0.375, 0.875]), approx([0.3, 0.8]))
    first = 0.125 / 0.7 + 0.25 / 0.45 + 0.25 / 0.2
    assert_allclose(r.sliding["level"], [[first, 3], [3 + 0.25 / 0.3 + 0.25 / 0.05, 9]])


def test_chatter_on_the_step_of_a_table_is_named():
    def rates(m, x):
        m.connect(x, level := m.add("level", blocks.Lookup([-1, 0, 1], [-1, 1, 2], hold=True)))
        return -level

    with pytest.raises(ss.SimulationError, match=r"Chatter.*'level'") as caught:
        uncompiled(ode(rates, x=0.5), 5.0)
    assert caught.value.t == approx(0.5)


def test_tanks_that_level_out_through_an_orifice_stay_level():
    flow = lambda a, b: sp.sign(a - b) * sp.sqrt(abs(a - b))  # noqa: E731
    m = ode(lambda m, a, b: [-flow(a, b), flow(a, b)], a=2, b=1)
    r = m.compile().run(300.0, times=[0.5, 300])
    assert r["a"] == approx([1.625, 1.5])
    assert r.steps < 200


def test_a_task_breaks_a_body_away_at_the_instant_of_its_write():
    m = ss.Model()
    cpu, v = m.add("cpu", ss.Kernel()), m.add("v", blocks.Integrator())
    friction, force = m.add("friction", blocks.Friction(1, static=2.5)), cpu.output("force")
    m.connect(v, friction)
    m.connect(force - friction, v)

    @cpu.task(period=1)
    def push(rt):
        held = rt.read(friction)
        yield rt.execute(0.25)
        rt.write(force, held + 1)

    r = uncompiled(m, 3.0, times=[0.5, 1.5, 3])
    assert r.sliding["friction"].tolist() == [[0, 2.25]]
    assert (r["friction"], r["v"]) == (approx([1, 2, 1]), approx([0, 0, 1.5]))


def test_a_true_zeno_point_is_named_at_its_time():
    """The twisting controller. Each half turn leaves a third of the distance, in less time."""
    m = ode(lambda m, x, v: [v, -2 * sp.sign(x) - sp.sign(v)], x=0.5, v=0)
    with pytest.raises(ss.SimulationError, match=r"Chatter.*'v\.u'") as caught:
        m.compile().run(10.0)
    assert caught.value.t == approx((4 / 3) / (1 - math.sqrt(1 / 3)), abs=1e-4)


def test_too_many_switches_under_one_function_are_refused_with_the_reason():
    m = ss.Model()
    x = m.add("x", blocks.Integrator(np.linspace(1, 2, 6)))
    signs = m.output("signs", sp.sign(x))
    m.connect(0.5 - signs, x)
    m.metric("effort", ss.integral(np.sum(signs) ** 2))
    with pytest.raises(ss.SimulationError, match="More than 5 such switches") as caught:
        uncompiled(m, 5.0)
    assert caught.value.t == approx(2)


def test_derivatives_go_through_friction_and_are_refused_along_a_switch():
    """The body stops after 1 / (2 c)."""

    def rates(m, x, v):
        m.connect(v, friction := m.add("friction", blocks.Friction(m.param("c", 2.0))))
        m.metric("end", ss.final(x))
        return v, -friction

    found = analysis.sensitivities(ode(rates, x=0, v=1), 2.0, ["c"])
    assert found.metrics["end"]["c"] == approx(-1 / 8)
    m = ode(lambda m, x: 0.5 - m.param("c", 1.0) * sp.sign(x), x=1)
    m.metric("area", ss.integral(m["x"]))
    with pytest.raises(ValueError, match=r"slides along a switch from t = 2.*differences"):
        analysis.sensitivities(m, 4.0, ["c"])


def stepped_implicitly(a, b, c, offset, force, x, stop, h=2e-4):
    """``x' = a x + force - b s`` with s in the sign of ``c x + offset`` at each step's end.

    All but the times have a first axis for the cases. Each step tries every choice of signs.
    """
    (cases, n, count), zero = b.shape, np.zeros_like(a)
    whole = expm(np.block([[a, zero + np.eye(n)], [zero, zero]]) * h)
    onward, inward = whole[:, :n, :n], whole[:, :n, n:]
    gain = c @ inward @ b
    sides = np.array([*itertools.product((-1.0, 0.0, 1.0), repeat=count)])[:, None, :, None]
    inverses = np.linalg.inv(np.where(sides == 0, gain, np.eye(count)))
    for k in range(round(stop / h)):
        free = onward @ x + inward @ force((k + 0.5) * h)
        gap = c @ free + offset
        s = inverses @ np.where(sides == 0, gap, sides)
        wrong = np.maximum(abs(s) - 1, -sides * (gap - gain @ s) / h).max(axis=(2, 3))
        x = free - inward @ b @ s[wrong.argmin(axis=0), np.arange(cases)]
    return x[..., 0]


def test_random_relay_systems_agree_with_implicit_time_stepping():
    rng, cases, n, count = np.random.default_rng(16), 40, 4, 3
    a, c = rng.normal(size=(cases, n, n)) - np.eye(n), rng.normal(size=(cases, count, n))
    # Then c b has a positive symmetric part, and there is just one solution.
    root, twist = rng.normal(size=(2, cases, count, count))
    b = np.linalg.pinv(c) @ (root @ root.mT / 2 + np.eye(count) + (twist - twist.mT) / 4)
    offset, push, start = (rng.normal(size=(cases, size, 1)) for size in (count, n, n))

    m = ss.Model()
    given = {"a": a, "b": b, "c": c, "offset": offset[..., 0], "push": push[..., 0]}
    p = {name: m.param(name, value[0]) for name, value in given.items()}
    x = m.add("x", blocks.Integrator(np.zeros(n)))
    signs = m.output("signs", sp.sign(p["c"] @ x + p["offset"]))
    m.connect(p["a"] @ x + p["push"] * sp.sin(4 * ss.t) - p["b"] @ signs, x)
    sim, given["x.x0"] = m.compile(), start[..., 0]
    runs = [sim.run(2.0, params={k: v[i] for k, v in given.items()}) for i in range(cases)]

    expected = stepped_implicitly(a, b, c, offset, lambda t: push * math.sin(4 * t), start, 2.0)
    # The reference is of first order, and its error falls with its step.
    sizes = np.maximum(abs(expected).max(axis=1, keepdims=True), 1)
    assert_allclose([r["x"][-1] for r in runs] / sizes, expected / sizes, atol=5 * 2e-4)
    at_once = [sum(spans[-1, 1] == 2 for spans in r.sliding.values()) for r in runs]
    assert set(at_once) >= {1, 2, 3}
    assert sum(spans[0, 1] < 2 for r in runs for spans in r.sliding.values()) > cases / 2


def test_random_systems_with_a_matrix_for_each_side_agree_with_fine_chatter():
    rng, cases, h = np.random.default_rng(17), 64, 2e-5
    above, below = rng.normal(size=(2, 3, 3))
    starts, pushes = rng.normal(size=(3, cases)), rng.uniform(0.2, 3, cases)

    m = ss.Model()
    x = m.add("x", blocks.Integrator([m.param(f"x{k}", 0.0) for k in range(3)]))
    push = m.param("push", 1.0) * m.add("axis", blocks.Constant([1, 0, 0]))
    m.connect(sp.Piecewise((above @ x - push, x[0] + x[1] / 2 > 0), (below @ x + push, True)), x)
    sim = m.compile()
    table = {"push": pushes, **{f"x{k}": row for k, row in enumerate(starts)}}
    ends = sim.sweep(1.0, cases=table, record=["x"], times=[1])["x"].values[:, 0]
    runs = [sim.run(1.0, params={k: v[i] for k, v in table.items()}) for i in range(cases)]
    assert_array_equal(ends, [r["x"][-1] for r in runs])
    assert {r.solver for r in runs} == {"exact", "dopri5"}

    state, axis = np.vstack([starts, pushes]), np.eye(3, 1)
    up, down = (
        expm(np.block([[a, b], [np.zeros(4)]]) * h) for a, b in ((above, -axis), (below, axis))
    )
    for _ in range(round(1 / h)):
        state = np.where(state[0] + state[1] / 2 > 0, up @ state, down @ state)
    sizes = np.maximum(abs(ends).max(axis=1, keepdims=True), 1)
    assert_allclose(ends / sizes, state[:3].T / sizes, atol=10 * h)

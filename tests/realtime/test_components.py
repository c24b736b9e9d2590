"""Discrete-event components."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import sympy as sp

import symsim as ss
from symsim import blocks
from tests.models import Clock, Tally, queue_model


def tally_model(**options):
    m = ss.Model("tally")
    clock, tally = m.add("clock", Clock()), m.add("tally", Tally(), period=1, **options)
    m.connect(clock.tick, tally.value)
    return m


@pytest.mark.parametrize("jit", [True, False])
@pytest.mark.parametrize(("index", "lag"), [(3, 0), (None, 0), (0, 0), (-1, 1)])
def test_the_index_decides_what_a_step_sees(index, lag, jit):
    r = tally_model(index=index).compile(jit=jit).run(50, every=1)
    np.testing.assert_array_equal(r["tally.total"], np.cumsum((np.arange(51) - lag) // 10 + 1))
    np.testing.assert_array_equal(r["clock"], np.arange(51) // 10 + 1)


def test_a_constant_of_a_component_can_be_swept():
    m = tally_model()
    m.metric("ticks", ss.final(m.add("other", Clock(period=m.param("period", 1.0)))))
    ds = m.compile().sweep(
        50, grid={"period": [1, 2, 5, 25], "clock.period": [10, 20]}, record=["clock"], every=50
    )
    assert ds["ticks"][:, 0].values.tolist() == [51, 26, 11, 3]
    assert ds["clock"][0, :, -1].values.tolist() == [6, 3]


class Speaker(ss.Component):
    number = ss.Parameter(dtype=int)

    def on_start(self, ctx):
        print("start", self.number)

    def on_event(self, ctx):
        print("event", self.number)

    def on_end(self, ctx):
        print("end", self.number, ctx.now)


def test_hooks_run_by_index_and_then_by_order_of_adding(capsys):
    inner, m = ss.Model(), ss.Model()
    inner.add("b", Speaker(number=1))
    inner.add("a", Speaker(number=2))
    m.add("z", Speaker(number=0))
    m.add("inner", inner)
    m.add("y", Speaker(number=3), index=-5)
    m.add("x", Speaker(number=4), index=1)
    m.compile().run(2.0)
    order = [3, 0, 1, 4, 2]
    expected = [f"{hook} {k}" for hook in ("start", "event") for k in order]
    assert capsys.readouterr().out.splitlines() == expected + [f"end {k} 2.0" for k in order]


class Writer(ss.Component):
    level = ss.Output(0)
    pulse = ss.Output(0, event=True)

    def on_step(self, ctx):
        self.level = ctx.now // 3
        self.pulse = 7


class Counter(ss.Component):
    a = ss.Input(default=0)
    b = ss.Input(default=0)
    calls = ss.State(0, dtype=int)
    changes = ss.State([0, 0], dtype=int)

    def on_event(self, ctx):
        self.calls += 1
        self.changes[0] += ctx.changed(self.a)
        self.changes[1] += ctx.changed(self.b)


@pytest.mark.parametrize("jit", [True, False])
def test_only_a_change_or_an_event_output_wakes_a_reader(jit):
    m = ss.Model()
    writer = m.add("writer", Writer(), period=1, offset=1)
    direct, through, both = (m.add(name, Counter()) for name in ("direct", "through", "both"))
    m.connect(writer.level, direct.a)
    m.connect(2 * writer.level, through.a)
    m.connect(writer.level, both.a)
    m.connect(writer.pulse, both.b)
    r = m.compile(jit=jit).run(10, times=[10])
    assert [r[f"{name}.calls"][0] for name in ("direct", "through", "both")] == [4, 4, 11]
    assert r["both.changes"][0].tolist() == [3, 10]


class Watchdog(ss.Component):
    barks = ss.State(0)

    def on_event(self, ctx):
        if ctx.due("fed"):
            ctx.cancel("bark")
            ctx.schedule(after=2.5, tag="bark")
        if ctx.due("bark"):
            self.barks += 1
            ctx.schedule(tag=1000)
        if ctx.due(1000):
            ctx.stop()


class Feeder(ss.Component):
    def __init__(self, times):
        super().__init__()
        self.times = times

    def feed(self, ctx, time):
        ctx.schedule(time, "fed", component="dog")

    def on_start(self, ctx):
        for time in self.times:
            self.feed(ctx, time)


class LoudFeeder(Feeder):
    def on_start(self, ctx):
        super().on_start(ctx)
        ctx.schedule(at=7.0, tag="fed", component="dog")


@pytest.mark.parametrize("jit", [True, False])
def test_a_component_schedules_another_cancels_and_stops_the_run(jit):
    m = ss.Model()
    m.add("feeder", LoudFeeder([1.0, 3.0, 5.0, 20.0]))
    dog, x = m.add("dog", Watchdog()), m.add("x", blocks.Integrator())
    m.connect(1 + dog, x)
    r = m.compile(jit=jit).run(100, every=1)
    assert (r.t[-1], r["dog"][-1], r["dog"][-2]) == (9.5, 1, 0)
    assert r["x"][-1] == pytest.approx(9.5)


class Order(NamedTuple):
    number: int
    urgent: bool
    sizes: np.ndarray = np.zeros(2)


class Shop(ss.Component):
    order = ss.Output(dtype=Order)
    flags = ss.Output([False] * 10, dtype=bool)
    open = ss.Output(True, dtype=bool)

    def on_step(self, ctx):
        self.order = Order(
            self.order.number + 1, ctx.now > 1, self.order.sizes + np.array([1, 0.5])
        )
        self.flags[self.order.number + 6] = True
        self.open = not self.open


class Clerk(ss.Component):
    order = ss.Input(dtype=Order)
    flags = ss.Input(dtype=bool)
    weights = ss.Parameter([1, 10], dtype=int)
    seen = ss.Output(0.0)

    def on_event(self, ctx):
        self.seen = (
            self.order.sizes[self.weights[0]] + 10 * self.order.urgent + 100 * self.flags.sum()
        )


@pytest.mark.parametrize("jit", [True, False])
def test_ports_carry_records_booleans_and_arrays(jit):
    m = ss.Model()
    shop, clerk = m.add("shop", Shop(), period=1), m.add("clerk", Clerk())
    m.connect(shop.order, clerk.order)
    m.connect(shop.flags, clerk.flags)
    m.output("twice", 2 * shop.order.number)
    r = m.compile(jit=jit).run(2, every=1)
    assert r["clerk"].tolist() == [100.5, 201, 311.5]
    assert r["shop.order.sizes"].tolist() == [[1, 0.5], [2, 1], [3, 1.5]]
    assert r["shop.order.urgent"].tolist() == [False, False, True]
    assert (r["shop.open"].tolist(), r["twice"].tolist()) == ([False, True, False], [2, 4, 6])


class Thermostat(ss.Component):
    hot = ss.Input(dtype=bool)
    cold = ss.Input(dtype=bool)
    temperature = ss.Input()
    heating = ss.Output(1)
    last = ss.State(0)

    def on_event(self, ctx):
        if self.hot or self.cold:
            self.heating, self.last = self.cold, self.temperature


def test_a_condition_on_a_plant_wakes_a_supervisor_at_its_crossing():
    m = ss.Model()
    x, thermostat = m.add("x", blocks.Integrator()), m.add("thermostat", Thermostat())
    m.connect(2 * thermostat - x, x)
    m.connect(x > 1, thermostat.hot)
    m.connect(x < 0.5, thermostat.cold)
    m.connect(x, thermostat.temperature)
    m.when("switch", ss.crosses(thermostat - 0.5))
    r = m.compile().run(2.0)
    np.testing.assert_allclose(r.events["switch"], np.cumsum(np.log([2, 2, 1.5])), rtol=1e-9)
    assert r["thermostat.last"][-1] == pytest.approx(1.0)


def test_components_and_kernels_reach_each_other():
    m = ss.Model()
    clock, cpu, counter = (
        m.add("clock", Clock()),
        m.add("cpu", ss.Kernel()),
        m.add("counter", Counter()),
    )
    m.connect(out := cpu.output("out"), counter.a)

    @cpu.task(on=ss.rises(sp.Mod(clock, 2) - 0.5))
    def echo(rt):
        yield rt.execute(1.0)
        rt.write(out, rt.read(clock))

    r = m.compile().run(45, times=[20.9, 21, 45])
    assert r["counter.a"].tolist() == [1, 3, 5]
    assert r["counter.calls"].tolist() == [2, 3, 4]


def test_the_mean_time_in_an_m_m_1_queue_is_that_of_the_formula():
    ds = queue_model().compile().sweep(100_000, grid={"load": [0.5, 0.8]}, replicas=16)
    error = ds["time in system"].std("replica") / 4
    assert (abs(ds["time in system"].mean("replica") - [2, 5]) < 4 * error).all()
    assert (error < [0.01, 0.06]).all()


def test_what_is_reported_of_components_does_not_depend_on_how():
    lazy, eager = queue_model(), queue_model()
    eager.connect(1.0, eager.add("x", blocks.Integrator()))
    a, b = (m.compile().run(500, every=0.7, seed=4) for m in (lazy, eager))
    sides = lazy.compile().run(500, times=[0, 500], jumps=True, seed=4)
    assert a["server.length"].tolist() == b["server.length"].tolist()
    assert (
        a["server.length"].tolist()
        == sides["server.length"][np.searchsorted(sides.t, a.t, "right") - 1].tolist()
    )
    assert a.metrics == b.metrics


class Crowd(ss.Component):
    count = ss.Parameter(dtype=int)
    done = ss.State(0)
    last = ss.State(0)

    def on_start(self, ctx):
        for _ in range(self.count):
            ctx.schedule(at=ctx.random.uniform(1, 1000), tag="work")

    def on_event(self, ctx):
        assert ctx.now >= self.last
        self.done, self.last = self.done + ctx.due("work"), ctx.now
        ctx.cancel("timeout")
        ctx.schedule(after=5000.0, tag="timeout")


def test_many_pending_and_cancelled_events_come_in_order():
    m = ss.Model()
    m.add("crowd", Crowd(count=200_000))
    assert m.compile().run(2000, times=[2000])["crowd.done"] == 200_000


class Echo(ss.Component):
    heard = ss.Input()
    said = ss.Output(0)

    def on_event(self, ctx):
        self.said = self.heard + 1


@pytest.mark.parametrize("gain", [1, 2])
def test_components_that_wake_each_other_for_ever_are_named(gain):
    m = ss.Model()
    ping, pong = m.add("ping", Echo()), m.add("pong", Echo())
    m.connect(ping, pong)
    m.connect(pong if gain == 1 else pong + 1, ping)
    with pytest.raises(
        ss.SimulationError, match=r"for ever at t = 0: 'p[io]ng' .* and 'p[io]ng'"
    ) as caught:
        m.compile().run(1.0)
    assert caught.value.status == "event loop"


class Late(ss.Component):
    when = ss.Parameter(1.0)

    def on_event(self, ctx):
        ctx.schedule(at=3.0 if ctx.now == 0 else self.when)


@pytest.mark.parametrize("when", [1.0, -math.inf])
def test_an_event_in_the_past_names_its_component(when):
    m = ss.Model()
    m.add("late", Late(when=when))
    with pytest.raises(
        ss.SimulationError,
        match=r"Late 'late' scheduled an event for t = .* in the past, at t = 3, in `ctx",
    ):
        m.compile().run(5.0)


def with_hook(hook, name="on_event", **options):
    fields = {"u": ss.Input(0), "k": ss.Parameter(1), "y": ss.Output(0)}
    m = ss.Model()
    m.add("c", type("Odd", (ss.Component,), {name: hook, **fields})(), **options)
    return m


def sets_input(self, ctx):
    self.u = 1


def sets_new(self, ctx):
    self.count = 1


def waits(self, ctx):
    yield ctx.schedule()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: with_hook(sets_input), "changes its input 'u'"),
        (lambda: with_hook(sets_new), r"count = ss.State\(0\)"),
        (lambda: with_hook(waits), "takes no time"),
        (lambda: with_hook(lambda self, ctx: self.yy), "no field 'yy'.*Did you mean 'y'"),
        (lambda: with_hook(lambda self, ctx: ctx.shedule()), "Did you mean 'schedule'"),
        (lambda: with_hook(lambda self, ctx: ctx.changed(self.y)), "one of its inputs"),
        (lambda: with_hook(lambda self, ctx: ctx.schedule(component="d")), "no component 'd'"),
        (lambda: with_hook(lambda self: 0), "called with self, ctx"),
        (lambda: with_hook(waits, "on_step"), "has on_step, and no period"),
        (lambda: with_hook(waits, period=1), "has a period, and no on_step"),
        (lambda: with_hook(waits, "on_evnt"), "Did you mean 'on_event'"),
        (lambda: with_hook(waits, index=0.5), "whole number"),
        (lambda: ss.Model().add("g", blocks.Gain(1), period=1), "for an ss.Component"),
    ],
)
def test_a_wrong_component_is_refused_with_its_line(build, words):
    with pytest.raises(ss.SymsimError, match=words) as caught:
        build().compile()
    assert "test_components.py" in str(caught.value)


def test_a_delayed_output_wakes_its_reader():
    m = ss.Model()
    late, counter = m.add("late", blocks.Delay(0.5)), m.add("counter", Counter())
    m.connect(m.add("clock", Clock()), late)
    m.connect(late, counter.a)
    assert m.compile().run(25, times=[10.4, 10.5, 25])["counter.calls"].tolist() == [2, 3, 4]


def test_a_vector_does_not_fit_a_number_and_a_far_event_is_not_lost():
    def spill(self, ctx):
        self.y = np.array([5.0, 6.0])

    with pytest.raises(ss.SimulationError, match="holds one number"):
        with_hook(spill).compile().run(1.0)
    with pytest.raises(ss.OptionError, match="resolution"):
        with_hook(lambda self, ctx: ctx.schedule(after=2e7)).compile().run()

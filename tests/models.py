"""Small models that several test files use."""

import runpy
from pathlib import Path

import numpy as np
import sympy as sp

import symsim as ss
from symsim import blocks, networks


def ode(rates, **initial):
    """A model with an integrator for each keyword. `rates` takes the model and their handles."""
    m = ss.Model("ode")
    states = [m.add(name, blocks.Integrator(x0=value)) for name, value in initial.items()]
    values = rates(m, *states)
    for state, rate in zip(states, values if len(states) > 1 else [values], strict=True):
        m.connect(rate, state)
    return m


def driven(block, source):
    m = ss.Model()
    m.connect(source, m.add("y", block))
    return m


def feedback():
    m = ss.Model("feedback")
    a = m.param("a", -0.1)
    f = m.add("f", blocks.Source(sp.sin(ss.t)))
    y = m.add("y", blocks.Integrator(x0=0.0))
    m.connect(f + a * y, y)
    m.metric("end", ss.final(y))
    m.metric("energy", ss.integral(y**2))
    return m


def feedback_solution(t, a):
    return (np.exp(a * t) - np.cos(t) - a * np.sin(t)) / (1 + a**2)


class Ball(ss.Block):
    gravity = ss.Parameter(9.81)
    push = ss.Input(default=0.0)
    height = ss.State(1.0)
    speed = ss.State(0.0)

    def equations(self):
        return {ss.der(self.height): self.speed, ss.der(self.speed): self.push - self.gravity}


def bouncing_ball(height=1.0, trigger=ss.falls):
    m = ss.Model("ball")
    e = m.param("e", 0.8)
    ball = m.add("ball", Ball(height=height))
    bounce = m.when("bounce", trigger(ball.height), {ball.speed: -e * ball.speed})
    m.metric("bounces", ss.final(bounce.count))
    m.metric("last", ss.final(bounce.time))
    m.metric("lowest", ss.minimum(ball.height))
    return m


def impact_times(count, e=0.8, height=1.0):
    fall = np.sqrt(2 * height / 9.81)
    return fall * (1 + 2 * np.cumsum([0, *e ** np.arange(1, count)]))


def lag():
    m = ss.Model("lag")
    tau, u = m.param("tau", 1.0), m.input("u")
    x = m.add("x", blocks.Integrator())
    m.connect((u - x) / tau, x)
    m.output("y", x)
    return m


def end(m, stop, name="x", solver="auto", **options):
    return m.compile(solver).run(stop, **options)[name][-1]


def _play(rt, s, bus, script):
    number, _, dst, bits, priority, dynamic, slot = script[s.row]
    rt.send(bus, int(dst), number, bits, priority, dynamic > 0, int(slot))
    s.row += 1


def _note_arrival(rt, bus):
    rt.log("got", rt.receive(bus).data)


def sends(*rows):
    return [dict(zip(("time", "src", "dst", "bits", "priority"), row, strict=True)) for row in rows]


def scripted(network, count, sends, rows=16, **attachment):
    """Kernels n1, n2, ... that make the given sends, and log the numbers of those they get."""
    m = ss.Model()
    bus, nodes = m.add("bus", network), [m.add(f"n{k + 1}", ss.Kernel()) for k in range(count)]
    bus.attach(*nodes, **attachment)
    for src, node in enumerate(nodes, 1):
        own = [
            (
                k,
                s["time"],
                s["dst"],
                s["bits"],
                s["priority"],
                s.get("segment") == "dynamic",
                s.get("id", 0),
            )
            for k, s in enumerate(sends)
            if s["src"] == src
        ]
        # All scripts have one shape, and so one program.
        script = np.zeros((rows, 7))
        script[: len(own)] = np.reshape(sorted(own, key=lambda row: row[1]), (-1, 7))
        args, state = {"bus": bus, "script": script}, {"row": np.int64(0)}
        node.task(releases=script[: len(own), 1].tolist(), args=args, state=state)(_play)
        node.log("got")
        node.task(on=bus, args={"bus": bus})(_note_arrival)
    return m


def networked_servo(interferes=False, disturbed=False):
    m = ss.Model("networked servo")
    K, loss = m.param("K", 1.5), m.param("loss", 0.0)
    h, Td, N = 0.010, 0.035, 100
    ad = Td / (N * h + Td)
    bd = N * K * ad
    ref = m.add("ref", blocks.Step(at=0.0))
    servo = m.add("servo", blocks.TransferFunction([1000], [1, 1, 0]))
    bus = m.add("bus", networks.CAN(bitrate=80_000, min_frame_bits=80, loss=loss))
    names = ("interferer", "actuator", "controller", "sensor")
    interferer, actuator, controller, sensor = (m.add(name, ss.Kernel("fp")) for name in names)
    bus.attach(interferer, actuator, controller, sensor)
    u = actuator.output("u")
    m.connect(u, servo)
    m.metric("ise", ss.integral((ref - servo) ** 2))

    @sensor.task(period=h)
    def sample(rt):
        y = rt.read(servo)
        yield rt.execute(0.0005)
        rt.send(bus, controller, y, bits=80)

    @controller.task(on=bus, priority=2, deadline=h, state={"D": 0.0, "y_old": 0.0})
    def control(rt, s):
        y = rt.receive(bus).data
        s.D = ad * s.D + bd * (s.y_old - y)
        s.y_old = y
        out = K * (rt.read(ref) - y) + s.D
        yield rt.execute(0.0005)
        rt.send(bus, actuator, out, bits=80)

    @actuator.task(on=bus)
    def actuate(rt):
        out = rt.receive(bus).data
        yield rt.execute(0.0005)
        rt.write(u, out)

    def interfere(rt):
        rt.send(bus, 1, 0.0, bits=120)

    def disturb(rt):
        yield rt.execute(0.003)

    if interferes:
        interferer.task(period=0.0031, offset=0.00023)(interfere)
    if disturbed:
        controller.task(period=0.007, offset=0.00017, priority=1)(disturb)
    return m


class Clock(ss.Component):
    period = ss.Parameter(10)
    tick = ss.Output(0)

    def on_event(self, ctx):
        self.tick += 1
        ctx.schedule(at=ctx.now + self.period)


class Tally(ss.Component):
    value = ss.Input(default=0)
    total = ss.State(0)

    def on_step(self, ctx):
        self.total += self.value


def example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


Arrivals, Server, queue_model = map(example("mm1_queue").get, ("Arrivals", "Server", "queue"))

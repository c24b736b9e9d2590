"""The models behind the files that releases have written.

Their code is in those files by its digest, so nothing here may change. Add new models instead.
"""

from typing import NamedTuple

import numpy as np
import scipy.signal
import sympy as sp

import symsim as ss
from symsim import blocks, networks


class Case(NamedTuple):
    build: object
    pauses: tuple[float, ...]
    stop: float
    solver: str = "auto"


def _driven(m, source, parts):
    handles = [m.add(name, block) for name, block in parts.items()]
    for handle in handles:
        m.connect(source, handle)
    return handles


def continuous():
    m = ss.Model("continuous")
    wave = m.add("wave", blocks.Sine(m.param("size", 1.0), 0.8))
    parts = {
        "plain": blocks.Integrator(0.5),
        "limited": blocks.Integrator(lower=0.05, x0=0.1, upper=0.3),
        "slope": blocks.Derivative(0.1),
        "space": blocks.StateSpace([[0, 1], [-4, -1]], [[0], [1]], [[1, 0]], x0=[0.2, 0]),
        "lag": blocks.TransferFunction([1, 2], [1, 3, 5], y0=0.1),
        "poles": blocks.ZeroPoleGain([-1], [-2, -3 + 1j, -3 - 1j], 4),
        "smooth": blocks.Butterworth(3, 2.0),
        "lead": blocks.LeadLag(0.5, 0.1),
        "pid": blocks.PID(2, 3, 0.1, lower=-1.5, upper=1.5),
        "late": blocks.Delay(0.3, history=0.25),
        "play": blocks.Backlash(0.4),
        "slew": blocks.RateLimiter(2.0),
        "relay": blocks.Relay(0.5, -0.5),
        "steps": blocks.Quantiser(0.3),
        "gap": blocks.DeadZone(-0.2, 0.2),
        "clip": blocks.Saturation(-0.6, 0.6),
        "curve": blocks.Lookup([-1, 0, 1], [2, 0, 1]),
        "drag": blocks.Friction(0.2, 0.1),
        "own": blocks.Function(lambda u: u**3),
        "scipy": scipy.signal.lti([1], [1, 1, 1]),
    }
    outputs = _driven(m, wave, parts)
    sources = {
        "step": blocks.Step(1.1),
        "pulse": blocks.Pulse(0.2, 0.3, period=0.7),
        "square": blocks.Square(0.9),
        "triangle": blocks.Triangle(0.6),
        "table": blocks.Table([0, 0.5, 1.4], [0, 2, -1]),
    }
    outputs += [m.add(name, block) for name, block in sources.items()]
    m.connect(sum(outputs), total := m.add("total", blocks.Integrator()))
    again = m.add("again", blocks.Integrator(reset="falls"))
    m.connect(1.0, again.u)
    m.connect(wave, again.reset)
    m.connect(1.5 * wave + 0.3, m.add("battery", blocks.Battery(0.3, capacity=0.5)).drain)
    m.when("kick", ss.rises(wave - 0.9), {total: total - 1})
    m.metric("area", ss.integral(total**2) + ss.mean(again))
    m.metric("range", ss.maximum(total) - ss.minimum(m["space"]))
    return m


def sampled():
    m = ss.Model("sampled")
    x = m.add("x", blocks.Integrator(1.0))
    parts = {
        "fir": blocks.FIR([0.5, 0.3, 0.2], 0.1),
        "sum": blocks.DiscreteIntegrator(0.1, upper=0.6),
        "pid": blocks.DiscretePID(2, 1, 0.1, lower=-1, upper=1, period=m.param("h", 0.05)),
        "space": blocks.DiscreteStateSpace([[0.5, 1], [0, 0.2]], [[0], [1]], [[1, 0]], 0, 0.07),
        "filter": blocks.DiscreteTransferFunction([1, 0.5], [1, -0.5, 0.1], 0.1, offset=0.02),
        "hold": blocks.SampleHold(1 / 3),
        "last": blocks.UnitDelay(0.2, x0=2.0),
    }
    outputs = _driven(m, x, parts)
    sources = {
        "count": blocks.Counter(0.15, modulus=4),
        "white": blocks.WhiteNoise(0.01, 0.05),
        "normal": blocks.RandomNormal(0.1),
        "uniform": blocks.RandomUniform(0.3, [0, 1], [1, 3]),
    }
    count, white, normal, uniform = (m.add(name, block) for name, block in sources.items())
    lag, tally = ss.Model("lag"), ss.Model("tally")
    lag.connect(lag.input("u") - (y := lag.add("y", blocks.Integrator())), y)
    lag.output("y", y)
    tally.connect(tally.input("u") + (z := tally.add("z", blocks.UnitDelay(None))), z)
    tally.output("z", z)
    gated = m.add("gated", lag, enable=count > 1)
    counted = m.add("counted", tally, trigger=ss.rises(sp.sin(9 * ss.t)))
    m.connect(x, gated)
    m.connect(x, counted)
    noise = white + normal + uniform[1]
    m.connect(0.1 * (noise + gated + counted - sum(outputs)) - x, x)
    m.metric("end", ss.final(x))
    return m


def stiff():
    m = ss.Model("stiff")
    slow, fast = m.add("slow", blocks.Integrator(1.0)), m.add("fast", blocks.Integrator([0, 1]))
    root = m.add("root", blocks.Gain(1.0))
    m.connect(slow - root**3, root)
    m.connect(-3e5 * (fast + fast**3 - root), fast)
    m.connect(sp.sin(3 * ss.t) - m.param("rate", 1.0) * fast[0], slow)
    m.metric("energy", ss.integral(slow**2))
    return m


class Sample(NamedTuple):
    number: int
    valid: bool
    values: np.ndarray = np.zeros(2)


def spend(rt, parts, share):
    """A helper that yields inside a loop, and returns from there."""
    spent = 0.0
    for k in range(parts):
        yield rt.execute(share)
        spent += share * (k + 1)
        if spent > 10:
            return -1.0
    return spent


def estimate(rt, s, plant, lock, box, out):
    reading = rt.read(plant)
    turns, is_high, phasor = 3, reading > 0.5, complex(reading, 1.0)
    gains = np.array([[reading, 1.0], [2.0, s.level]])
    flags, pair = np.array([1, 2, 3]), (reading, turns)
    sample = Sample(turns, is_high, gains[0] * 2)
    yield rt.enter(lock)
    for i, weight in enumerate((0.5, 1.5)):
        yield rt.execute(0.01)
        s.level += weight * gains[i, 1] * 0.1
    rt.exit(lock)
    spent = yield from spend(rt, turns, 0.01)
    for a, b in zip(reversed(range(2)), flags, strict=False):
        yield rt.execute(0.01)
        s.history[a] = b * spent + phasor.real * is_high
    later = rt.read(plant)
    yield rt.post(box, sample)
    rt.write(out, pair[0] + pair[1] * s.history.sum() - later)


def relay(rt, box, signals, flags):
    early = rt.try_fetch("numbers")
    sample = yield rt.fetch(box)
    total = 0.0
    for signal in signals:
        yield rt.sleep(0.02)
        total += rt.read(signal)
    for flag in flags:
        yield rt.execute(0.005)
        rt.give(flag)
    if sample.valid:
        bonus = sample.values[0]
    yield rt.execute(0.01)
    if sample.valid:
        total += bonus
    if early is not None:
        total += early
    rt.log("totals", total + sample.number)


def wait_and_count(rt, s, pid, out):
    yield rt.take("first")
    yield rt.enter("lock")
    yield rt.wait("bell")
    rt.exit("lock")
    s.count += 1
    rt.array("shared")[0] += rt.random.normal()
    command = yield rt.step(pid, rt.array("shared")[0])
    rt.write(out, command + s.count)


def ring(rt):
    rt.notify("bell")
    rt.try_post("numbers", rt.now)
    rt.create_job("in parts", 0.13)


def in_parts(rt, segment, s):
    s.calls += segment
    return 0.03 if segment < 3 else ss.FINISHED


def tasks():
    m = ss.Model("tasks")
    plant = m.add("plant", blocks.Integrator(1.0))
    cpu = m.add("cpu", ss.Kernel("edf", cpus=2, switch_time=1e-3, drift=0.01, power=2.0))
    u, v = cpu.output("u"), cpu.output("v")
    m.connect(0.1 * (u + v) - plant, plant)
    lock, box = cpu.monitor("lock"), cpu.mailbox("box", 2, message=Sample)
    flags = cpu.semaphore("first"), cpu.semaphore("second", limit=2)
    cpu.mailbox("numbers", 3)
    cpu.event("bell", lock)
    cpu.array("shared", [0.0, 1.0])
    cpu.log("totals")
    pid = cpu.controller("pid", blocks.DiscretePID(1, 2, period=0.2))
    state = {"level": 1.0, "history": np.zeros(2)}
    args = {"plant": plant, "lock": lock, "box": box, "out": u}
    first = cpu.task(period=m.param("period", 0.2), state=state, args=args)(estimate)
    args = {"box": box, "signals": (plant, u), "flags": flags}
    cpu.task(period=0.2, offset=0.01, deadline=0.1, cpu=1, args=args)(relay)
    cpu.task(period=0.3, state={"count": np.int64(0)}, args={"pid": pid, "out": v})(wait_and_count)
    cpu.timer("alarm", cpu.handler()(ring), period=0.17)
    server = cpu.server("server", 0.02, 0.05, hard=True)
    cpu.task(name="in parts", cpu=1, server=server, state={"calls": 0}, segments=True)(in_parts)
    m.metric("response", first.max_response + cpu.utilisation)
    return m


def talk(rt, bus, dynamic, slot):
    value = rt.now + rt.random.random()
    rt.send(bus, 2, value, 200, dynamic=dynamic, slot=slot)
    yield rt.sleep(0.003)
    rt.send(bus, ss.BROADCAST, -value, 150)


def listen(rt, bus):
    yield rt.execute(0.012)
    rt.log("heard", rt.receive(bus).data)


def _three_nodes(m, name, network, source, dynamic=False, slot=0, battery=None, **placing):
    bus = m.add(name, network)
    a, b = m.add(f"{name} a", ss.Kernel(battery=battery)), m.add(f"{name} b", ss.Kernel())
    send = m.add(f"{name} send", networks.Send(b, period=0.04, offset=0.001, bits=180))
    bus.attach(a, b, send, **placing)
    m.connect(source, send)
    b.log("heard")
    a.task(period=0.04, args={"bus": bus, "dynamic": dynamic, "slot": slot})(talk)
    b.task(on=bus, args={"bus": bus})(listen)
    m.metric(f"{name} latency", bus.mean_latency + bus.load)


def wired():
    m = ss.Model("wired")
    x, loss = m.add("x", blocks.Integrator(1.0)), m.param("loss", 0.2)
    m.connect(-x, x)
    scheduled = [{"id": 1, "src": 1, "dst": 2, "start": 0.001, "duration": 0.004}]
    slots = {"slot_bits": 210, "schedule": [1, 3], "loss": loss}
    media = {
        "can": networks.CAN(2e4, loss=loss, send_delay=2e-3, receive_delay=2e-3),
        "ethernet": networks.Ethernet(2e4, min_frame_bits=60, loss=loss),
        "fdma": networks.FDMA(4e4, shares=[0.6, 0.1, 0.3], loss=loss),
        "token": networks.RoundRobin(2e4, min_frame_bits=20, loss=loss),
        "switch": networks.SwitchedEthernet(2e4, memory_bits=400, overflow="retransmit"),
        "tdma": networks.TDMA(2e4, slot_bits=70, schedule=[1, 3, 1], loss=loss),
        "flexray": networks.FlexRay(4e4, minislot_bits=110, dynamic_schedule=[1, 0, 1], **slots),
        "profinet": networks.Profinet(3e4, sync_bits=10, nrt_bits=400, irt_schedule=scheduled),
        "link": networks.Link(lambda rt: rt.random.exponential(0.03), loss=loss, burst=2),
    }
    for name, network in media.items():
        _three_nodes(m, name, network, x, name == "flexray", int(name == "profinet"))
    return m


def wireless():
    m = ss.Model("wireless")
    x = m.add("x", blocks.Integrator(1.0))
    m.connect(-x, x)
    battery = m.add("battery", blocks.Battery(0.01))
    wlan = networks.WLAN(4e4, loss=m.param("loss", 0.2))
    zigbee = networks.ZigBee(
        4e4, path_loss=lambda rt, power, src, dst, a, b: power * rt.random.random() * 1e-5
    )
    places = [(0, 0), (20 + x, 0), (0, 30)]
    _three_nodes(m, "wlan", wlan, x, battery=battery, positions=places)
    _three_nodes(m, "zigbee", zigbee, x, positions=[(0, 0), (5, 0), (0, 5)])
    return m


def post(rt, aodv):
    rt.try_post(aodv.outbox, aodv.Datagram(node=4, data=rt.now))


def collect(rt, aodv):
    datagram = yield rt.fetch(aodv.inbox)
    rt.log("received", datagram.data)


def routed():
    m = ss.Model("routed")
    radio = m.add("radio", networks.WLAN(1e6, tx_power_dbm=-8, loss=m.param("loss", 0.05)))
    nodes = [m.add(f"node {number}", ss.Kernel()) for number in range(1, 5)]
    radio.attach(*nodes, positions=[(10 * k, 0) for k in range(4)])
    aodv = networks.AODV(radio, nodes, max_routes=4, buffer_size=4)
    nodes[3].log("received")
    nodes[0].task(period=0.5, args={"aodv": aodv})(post)
    nodes[3].task(on=aodv.inbox, args={"aodv": aodv})(collect)
    m.metric("delivered", radio.delivered)
    return m


class Source(ss.Component):
    rate = ss.Parameter(20.0)
    order = ss.Output(dtype=Sample, event=True)

    def on_event(self, ctx):
        self.order = Sample(self.order.number + 1, ctx.now > 0.5, self.order.values + 1)
        ctx.schedule(after=ctx.random.exponential(1 / self.rate))


class Machine(ss.Component):
    order = ss.Input(dtype=Sample)
    heat = ss.Input()
    waiting = ss.Output(0, dtype=int)
    lamps = ss.State([False] * 3, dtype=bool)
    seen = ss.State(np.zeros(300))

    def on_event(self, ctx):
        if ctx.changed(self.order):
            self.waiting += 1
            self.seen[self.order.number] = self.heat
            ctx.schedule(after=0.11, tag="done")
            ctx.cancel("idle")
            ctx.schedule(after=0.09, tag="idle")
        if ctx.due("done"):
            self.waiting -= 1
        if ctx.due("idle"):
            self.lamps[self.order.number % 3] = self.seen.sum() > 1

    def on_step(self, ctx):
        self.lamps[0] = not self.lamps[0]


def components():
    m = ss.Model("components")
    heat = m.add("heat", blocks.Integrator())
    source = m.add("source", Source(rate=m.param("rate", 20.0)))
    machine = m.add("machine", Machine(), period=0.25, offset=0.05)
    m.connect(source, machine.order)
    m.connect(heat, machine.heat)
    m.connect(machine.waiting - heat, heat)
    m.metric("queue", ss.mean(machine.waiting))
    return m


CASES = {
    "continuous": Case(continuous, (0.7, 1.3), 3.0),
    "sampled": Case(sampled, (0.43, 1.0), 2.0),
    "fixed steps": Case(sampled, (0.43,), 2.0, "rk4"),
    "stiff": Case(stiff, (0.9,), 2.0),
    "tasks": Case(tasks, (0.205, 0.237, 0.262, 0.272, 0.285, 0.308, 0.321, 0.33), 1.0),
    "wired": Case(wired, (0.0435, 0.092), 0.2),
    "wireless": Case(wireless, (0.0435, 0.0865, 0.1285), 0.4),
    "routed": Case(routed, (0.007, 1.1), 3.0),
    "components": Case(components, (0.6,), 2.0),
}


def options(case):
    return {"every": case.stop / 10, "seed": 3, "step": 0.01 if case.solver == "rk4" else None}


def study(sim, store, **more):
    grid = {"h": [0.05, 0.1, 0.2, 0.25]}
    return sim.sweep(1.0, grid=grid, replicas=2, record=["x"], every=0.5, store=store, **more)


def changed_run(sim):
    """One whose parameters have changed on the way."""
    run = sim.start(every=0.2, jumps=True, record=["x", "pid"], params={"hold.period": 0.3})
    run.advance(0.2)
    run.advance(0.45, params={"h": 0.08})
    return run


def all_code():
    lambdas = (c for f in (wired, wireless) for c in f.__code__.co_consts if hasattr(c, "co_name"))
    return [*globals().values(), *(type(wired)(code, globals()) for code in lambdas)]

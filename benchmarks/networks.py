"""Networks, against SimPy and PathSim."""

import heapq
import itertools
import math
import time

import numpy as np

import symsim as ss
from benchmarks.measure import Timing, best_time, installed, one_core, show
from benchmarks.realtime import MICROSECOND, ExactServo

H, TD, N, STOP = 0.010, 0.035, 100, 1.0
AD = TD / (N * H + TD)
EXECUTION, FRAME, PERIOD = 500, 1000, 10_000  # In microseconds.


def servo_model():
    m = ss.Model("networked servo")
    gain, loss = m.param("K", 1.5), m.param("loss", 0.0)
    servo = m.add("servo", ss.blocks.TransferFunction([1000], [1, 1, 0]))
    bus = m.add("bus", ss.networks.CAN(80_000, min_frame_bits=80, loss=loss))
    names = ("sensor", "controller", "actuator")
    sensor, controller, actuator = (m.add(name, ss.Kernel()) for name in names)
    bus.attach(sensor, controller, actuator)
    m.connect(u := actuator.output("u"), servo)
    m.metric("end", ss.final(servo))

    @sensor.task(period=H)
    def sample(rt):
        y = rt.read(servo)
        yield rt.execute(0.0005)
        rt.send(bus, controller, y, bits=80)

    @controller.task(on=bus, state={"D": 0.0, "y_old": 0.0})
    def control(rt, s):
        y = rt.receive(bus).data
        s.D = AD * (s.D + N * gain * (s.y_old - y))
        s.y_old = y
        out = gain * (1 - y) + s.D
        yield rt.execute(0.0005)
        rt.send(bus, actuator, out, bits=80)

    @actuator.task(on=bus)
    def actuate(rt):
        out = rt.receive(bus).data
        yield rt.execute(0.0005)
        rt.write(u, out)

    return m


def simpy_servo(gain, stop=STOP):
    """A process for each task and one for the bus. A CPU with one task needs no resource."""
    import simpy

    env, plant, offers, serial = simpy.Environment(), ExactServo(), [], itertools.count()
    inboxes, wake = {2: simpy.Store(env), 3: simpy.Store(env)}, [env.event()]

    def send(src, dst, value):
        heapq.heappush(offers, (src, next(serial), dst, value))
        if not wake[0].triggered:
            wake[0].succeed()

    def bus():
        while True:
            yield wake[0]
            while offers:
                _, _, dst, value = heapq.heappop(offers)
                yield env.timeout(FRAME)
                inboxes[dst].put(value)
            wake[0] = env.event()

    def sensor():
        while True:
            y = plant.move(env.now)
            yield env.timeout(EXECUTION)
            send(1, 2, y)
            yield env.timeout(PERIOD - EXECUTION)

    def controller():
        derivative = y_old = 0.0
        while True:
            y = yield inboxes[2].get()
            derivative, y_old = AD * (derivative + N * gain * (y_old - y)), y
            yield env.timeout(EXECUTION)
            send(2, 3, gain * (1 - y) + derivative)

    def actuator():
        while True:
            u = yield inboxes[3].get()
            yield env.timeout(EXECUTION)
            plant.move(env.now)
            plant.u = u

    for process in (bus, sensor, controller, actuator):
        env.process(process())
    env.run(round(stop / MICROSECOND))
    return plant.move(env.now)


def _pathsim(gain):
    """It has no kernels or networks, so it is given the loop's delay, worked out by hand."""
    from pathsim import Connection, Simulation
    from pathsim.blocks import Constant, StateSpace
    from pathsim.events import Schedule
    from pathsim.solvers import RKDP54

    plant = StateSpace(
        np.array([[0, 1], [0, -1.0]]), np.array([[0], [1e3]]), np.eye(2)[:1], np.zeros((1, 1))
    )
    hold, state = Constant(0.0), {"D": 0.0, "y": 0.0}

    def sample(t):
        y = plant.outputs[0]
        state["D"], state["y"] = AD * (state["D"] + N * gain * (state["y"] - y)), y

    def actuate(t):
        hold.value = gain * (1 - state["y"]) + state["D"]

    delay = (3 * EXECUTION + 2 * FRAME) * MICROSECOND
    events = [Schedule(0, math.inf, H, sample), Schedule(delay, math.inf, H, actuate)]
    options = {"Solver": RKDP54, "dt": H, "tolerance_lte_rel": 1e-7, "log": False}
    Simulation([hold, plant], [Connection(hold, plant)], events, **options).run(STOP)
    return float(plant.outputs[0])


def networked_servo():
    gains, start = np.linspace(0.5, 2, 2048), time.perf_counter()
    sim = servo_model().compile()

    def sweep(threads=1, gains=gains):
        return sim.sweep(STOP, grid={"K": gains}, threads=threads, progress=False)["end"].values

    ends = sweep()
    first, peers = time.perf_counter() - start, []
    with one_core():
        ours = best_time(sweep) / len(gains)
        for package, name, solve in (
            ("simpy", "SimPy, exact plant", simpy_servo),
            ("pathsim", "PathSim, given the delay", _pathsim),
        ):
            if installed(package):
                gap = np.abs([solve(gain) for gain in gains[::512].tolist()] - ends[::512]).max()
                peers.append(Timing(name, best_time(lambda solve=solve: solve(1.5)), gap))
        rerun = best_time(lambda: sim.run(STOP, params={"K": 1.4}, record=["servo"])["servo"])
    title = f"The networked servo for {STOP:g} s, one thread (first result in {first:.1f} s)"
    show(
        title,
        Timing("symsim, in a sweep", ours, 0.0),
        [Timing("symsim, one warm run", rerun, 0.0), *peers],
    )
    many = np.linspace(0.5, 2, 16_384)
    one, two = (best_time(lambda threads=threads: sweep(threads, many)) for threads in (1, 2))
    print(f"  two threads are {one / two:.2f} times as fast as one")


def _talk(rt, bus, to):
    rt.send(bus, to, 0.0, bits=100)


def _listen(rt, bus):
    rt.receive(bus)


def many_nodes():
    print("\nThe cost of a message on CAN at a load of 0.9, with all nodes sending at once")
    costs, messages = {}, 500_000
    for count in (4, 100):
        m = ss.Model()
        bus, period = m.add("bus", ss.networks.CAN(1e6)), count * 1e-4 / 0.9
        for k in range(count):
            bus.attach(node := m.add(f"n{k}", ss.Kernel()))
            node.task(period=period, args={"bus": bus, "to": (k + 1) % count + 1})(_talk)
            node.task(on=bus, args={"bus": bus})(_listen)
        sim, stop = m.compile(), messages * period / count
        options = {"times": [0], "logs": False, "progress": False}
        costs[count] = (
            best_time(lambda sim=sim, stop=stop, o=options: sim.run(stop, **o)) / messages
        )
        print(
            f"  {count:6} nodes: {costs[count] * 1e9:5.0f} ns, ratio {costs[count] / costs[4]:.1f}"
        )

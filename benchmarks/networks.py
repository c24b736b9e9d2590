"""Networks, against SimPy and PathSim."""

import math
import time

import numpy as np

import symsim as ss
from benchmarks.measure import Timing, best_time, installed, one_core, show
from benchmarks.servo import servo_model
from benchmarks.simpy_servo import AD, EXECUTION, FRAME, MICROSECOND, STOP, H, N, simpy_servo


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
        # A loss that differs a little keeps every run on a schedule of its own.
        apart = {"loss": np.linspace(1e-12, 2e-12, 512)}
        alone = best_time(lambda: sim.sweep(STOP, grid=apart, threads=1, progress=False)) / 512
        rerun = best_time(lambda: sim.run(STOP, params={"K": 1.4}, record=["servo"])["servo"])
    title = f"The networked servo for {STOP:g} s, one thread (first result in {first:.1f} s)"
    show(
        title,
        Timing("symsim, in a sweep", ours, 0.0),
        [
            Timing("symsim, each run on its own schedule", alone, 0.0),
            Timing("symsim, one warm run", rerun, 0.0),
            *peers,
        ],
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

"""Discrete-event components, against SimPy."""

import math
import random
import runpy
from pathlib import Path

import symsim as ss
from benchmarks.measure import best_time, installed, one_core

ARRIVAL, SERVICE = 0.8, 1.0


def example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def _simpy_resource(stop):
    """As SimPy's manual does it: a process for each customer, and a resource."""
    import simpy

    env, draw, times = simpy.Environment(), random.Random(1).expovariate, []
    server = simpy.Resource(env)

    def customer():
        arrived = env.now
        with server.request() as turn:
            yield turn
            yield env.timeout(draw(SERVICE))
        times.append(env.now - arrived)

    def arrivals():
        while True:
            yield env.timeout(draw(ARRIVAL))
            env.process(customer())

    env.process(arrivals())
    env.run(stop)
    return sum(times) / len(times)


def _simpy_store(stop):
    """Leaner: two processes and a store."""
    import simpy

    env, draw, times = simpy.Environment(), random.Random(1).expovariate, []
    line = simpy.Store(env)

    def arrivals():
        while True:
            yield env.timeout(draw(ARRIVAL))
            line.put(env.now)

    def server():
        while True:
            arrived = yield line.get()
            yield env.timeout(draw(SERVICE))
            times.append(env.now - arrived)

    env.process(arrivals())
    env.process(server())
    env.run(stop)
    return sum(times) / len(times)


def queue():
    print("\nAn M/M/1 queue at a load of 0.8, where the mean time in the system is 5")
    sim = example("mm1_queue")["queue"]().compile()
    tools = {"symsim": (lambda stop: sim.run(stop, progress=False).metrics["time in system"], 2e6)}
    if installed("simpy"):
        tools |= {
            "SimPy, a store": (_simpy_store, 1e5),
            "SimPy, a resource": (_simpy_resource, 1e5),
        }
    costs = {}
    for name, (solve, stop) in tools.items():
        with one_core():
            costs[name] = best_time(lambda solve=solve, stop=stop: solve(stop)) / (ARRIVAL * stop)
        figures = f"{costs[name] * 1e9:7,.0f} ns a customer, mean {solve(stop):.2f}"
        print(f"  {name:20}{figures}, ratio {costs[name] / costs['symsim']:.0f}")


class _Holder(ss.Component):
    """Each event schedules another, so the number that are pending stays."""

    pending = ss.Parameter(dtype=int)

    def on_start(self, ctx):
        for _ in range(self.pending):
            ctx.schedule(after=ctx.random.exponential(1.0))

    def on_event(self, ctx):
        if ctx.due():
            ctx.schedule(after=ctx.random.exponential(1.0))


def pending_events():
    print("\nThe cost of an event, by how many are pending")
    m, events, costs = ss.Model(), 3_000_000, {}
    m.add("holder", _Holder(pending=m.param("pending", 1)))
    sim = m.compile()
    for count in (10, 1000, 100_000, 1_000_000):

        def run(stop, count=count):
            return best_time(
                lambda: sim.run(stop, times=[0], params={"pending": count}, progress=False)
            )

        costs[count] = (run(events / count) - run(0.0)) / events
        growth = (
            f"{costs[count] / costs[10]:.1f} times, and the logarithm {math.log10(count):.0f} times"
        )
        print(f"  {count:9,}: {costs[count] * 1e9:4.0f} ns, {growth}")

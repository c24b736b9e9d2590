"""No simulated response exceeds its bound. Whole-number times make ties as common as can be."""

import numpy as np
import pytest

import symsim as ss
from symsim import networks
from symsim.analysis import response_bounds

ROUNDS = 40
pytestmark = pytest.mark.filterwarnings("error")


def share(rt):
    """Mostly the worst case, but also none of it."""
    return min(rt.random.integers(0, 8), 2) / 2


def plain(rt, time):
    yield rt.execute(time * share(rt))


def sleeping(rt, time):
    yield rt.execute(time * share(rt))
    yield rt.sleep(2)


def locking(rt, time):
    yield rt.execute(time * share(rt) / 2)
    yield rt.enter("lock")
    yield rt.execute(time / 2)
    rt.exit("lock")


def creating(rt, time):
    yield rt.execute(time * share(rt))
    rt.create_job("created")
    rt.try_post("box", 1.0)


def reading(rt, time):
    rt.try_fetch("box")
    yield rt.execute(time * share(rt))


def sending(rt, time, to, bits, rank):
    yield rt.execute(time * share(rt))
    rt.send("bus", to, 0.0, bits, rank)


def relaying(rt, time, to, bits, rank):
    rt.receive("bus")
    yield rt.execute(time * share(rt))
    rt.send("bus", to, 0.0, bits, rank)


class Random:
    """A model whose numbers are all parameters, each with a way to draw it."""

    def __init__(self):
        self.m, self.draws, self.rng = ss.Model(), {}, np.random.default_rng(7)

    def choice(self, *values):
        name = f"p{len(self.draws)}"
        self.draws[name] = values
        return self.m.param(name, values[0])

    def kernel(self, name, policy=None, **more):
        settings = {
            "switch_time": self.choice(0, 0, 0, 0.25, 1) if policy is None else 0,
            "speed": self.choice(1, 1, 2, 0.7),
            "drift": self.choice(0, 0, 0.1, -0.3),
        }
        policy = policy or self.choice("fp", "rm", "dm", "edf")
        return self.m.add(name, ss.Kernel(policy, **settings, **more))

    def task(self, kernel, name, code, args=(), periodic=True, **more):
        time = self.choice(0, 1, 2, 2, 3, 4, 6)
        if periodic:
            more |= {"period": self.choice(12, 20, 24, 30, 40, 60, 61, 97)}
            more |= {"offset": self.choice(0, 0, 0, 0.001, 1, 3)}
        more |= {"priority": self.choice(*range(6)), "deadline": self.choice(5, 12, 20, 50, np.inf)}
        return kernel.task(name=name, wcet=time, args={"time": time, **dict(args)}, **more)(code)

    def handler(self, cpu, name):
        time = self.choice(0, 0.5, 1, 2)
        return cpu.handler(name=name, priority=self.choice(0, 1), wcet=time, args={"time": time})(
            plain
        )

    def tightness(self):
        """Observed over bound, for all tasks and all frames that had a bound."""
        sim, tasks, frames = self.m.compile(), [], []
        for seed in range(ROUNDS):
            params = {k: values[self.rng.integers(len(values))] for k, values in self.draws.items()}
            # A bound that a run exceeds would give a warning.
            found = response_bounds(sim, sim.run(5000.0, params=params, seed=seed, record=[]))
            for ratios, table in ((tasks, found.tasks), (frames, found.frames)):
                known = table[(table["bound"] > 0) & (table["bound"] < np.inf)]
                ratios += (known["observed"] / known["bound"]).dropna().tolist()
        return np.array(tasks), np.array(frames)


def check(ratios, least):
    assert len(ratios) >= least and ratios.max() <= 1 + 1e-9
    assert np.median(ratios) > 0.4 and ratios.max() > 0.99


@pytest.mark.parametrize("policy", [None, lambda job: -job.release], ids=["built in", "function"])
def test_tasks(policy):
    model = Random()
    cpu = model.kernel("cpu", policy, cpus=2)
    cpu.monitor("lock")
    model.task(cpu, "a", plain, on_miss=model.handler(cpu, "late"))
    model.task(cpu, "whole", plain, preemptible=False)
    model.task(cpu, "b", locking)
    model.task(cpu, "c", locking)
    cpu.timer("tick", model.handler(cpu, "isr"), period=model.choice(10, 20, 33))
    model.task(cpu, "d", creating, cpu=1)
    model.task(cpu, "e", sleeping, cpu=1)
    model.task(cpu, "created", plain, periodic=False, cpu=1, preemptible=False)
    model.task(cpu, "reader", reading, periodic=False, cpu=1, on=cpu.mailbox("box", 4))
    model.task(cpu, "listed", plain, periodic=False, cpu=1, releases=[0, 7, 60, 120])
    check(model.tightness()[0], 7 * ROUNDS)


def test_tasks_beside_a_server():
    model = Random()
    cpu = model.kernel("cpu", "edf")
    for name, hard in (("soft", False), ("hard", True)):
        server = cpu.server(name, model.choice(0.5, 1, 2), model.choice(7, 10), hard)
        cpu.task(name=f"{name} task", period=9, server=server, args={"time": 5})(plain)
    model.task(cpu, "a", plain)
    model.task(cpu, "b", sleeping)
    ratios = model.tightness()[0]
    assert len(ratios) > ROUNDS / 2 and 0.7 < ratios.max() <= 1


@pytest.mark.parametrize("queue", ["priority", "fifo"])
def test_frames_and_the_tasks_that_they_release(queue):
    model = Random()
    delays = {key: model.choice(0, 0, 0.5) for key in ("send_delay", "receive_delay")}
    can = networks.CAN(1, queue=queue, min_frame_bits=model.choice(0, 2), **delays)
    bus = model.m.add("bus", can)
    first, second, relay = (model.kernel(name) for name in ("first", "second", "relay"))
    bus.attach(first, second, relay)

    def frame(to):
        return {"to": to, "bits": model.choice(1, 2, 3, 5), "rank": model.choice(*range(5))}

    for cpu in (first, second):
        model.task(cpu, "a", sending, frame(1))
        model.task(cpu, "b", sending, frame(3 if cpu is first else 1))
    model.task(relay, "pass", relaying, frame(2), periodic=False, on=bus)
    model.task(second, "take", plain, periodic=False, on=bus)
    tasks, frames = model.tightness()
    check(tasks, 4 * ROUNDS)
    check(frames, 3 * ROUNDS)

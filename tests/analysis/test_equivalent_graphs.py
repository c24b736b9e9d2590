"""Random sets of tasks run as their equivalent graphs of clocks do."""

import random

import numpy as np
import pytest

import symsim as ss
from symsim import blocks, networks
from symsim.analysis.schedule.folding import fold
from symsim.api.simulator import Simulator
from symsim.compiler.pipeline import Extended
from symsim.compiler.switches import extract_switches
from symsim.model.diagram import draft_of


def _filter(rt, s, source, target, first, second, weight):
    value = rt.read(source)
    s.total = 0.5 * s.total + weight * value
    yield rt.execute(first)
    rt.write(target, min(s.total, 0.8) - 0.1 * rt.read(source))
    yield rt.sleep(second)
    s.total += 0.1 * rt.read(target)


def _instant(rt, s, source, target, first, second, weight):
    if rt.read(source) > s.total:
        rt.write(target, weight * rt.read(source) + rt.now)
    s.total = 0.3 * rt.read(target)


def _locked(rt, s, source, target, first, second, weight):
    shared = rt.array("shared")
    yield rt.enter("lock")
    value = shared[0]
    yield rt.execute(first)
    shared[0] = 0.5 * value + weight * rt.read(source)
    rt.exit("lock")
    rt.write(target, shared[0] - value)


def _poster(rt, s, source, target, first, second, weight):
    yield rt.execute(first)
    if not rt.try_post("box", weight * rt.read(source)):
        s.total += 0.1
    rt.write(target, s.total)


def _fetcher(rt, s, source, target, first, second, weight):
    item = rt.try_fetch("box")
    if item is not None:
        yield rt.execute(second)
        rt.write(target, item - weight * rt.read(source))


def _sender(rt, s, source, target, bus, to, first, weight):
    value = rt.read(source)
    yield rt.execute(first)
    rt.send(bus, to, weight * value, bits=20)
    rt.write(target, value)


def _listener(rt, s, target, bus, first):
    message = rt.receive(bus)
    s.total = 0.5 * s.total + message.data + rt.now - message.sent
    yield rt.execute(first)
    rt.write(target, s.total)


def random_model(seed):
    """Times are whole milliseconds, so that much happens in one instant."""
    rng, m = random.Random(seed), ss.Model()
    kernels = [
        m.add(f"cpu{k}", ss.Kernel(rng.choice(["fp", "rm", "edf"]), switch_time=switch))
        for k, switch in enumerate([0.0, rng.choice([0.0, 0.0005])])
    ]
    media = (
        networks.CAN(10_000),
        networks.Link(delay=0.025),
        networks.TDMA(10_000, slot_bits=30, schedule=[1, 2]),
    )
    bus = m.add("bus", rng.choice(media))
    bus.attach(*kernels)
    plant = m.add("plant", blocks.TransferFunction([1], [0.05, 1]))
    held = m.add("held", blocks.SampleHold(period=0.01))
    lag = m.add("lag", blocks.DiscreteTransferFunction([0.5], [1, -0.5], period=0.02))
    outputs = [[cpu.output(f"u{i}", rng.random()) for i in range(4)] for cpu in kernels]
    signals = [plant, held, lag, *outputs[0], *outputs[1]]
    for block in (held, lag):
        m.connect(rng.choice([plant, *signals[3:]]), block)
    m.connect(1 + 0.2 * sum(signals[3:]), plant)
    for cpu, other, own in zip(kernels, kernels[::-1], outputs, strict=True):
        cpu.array("shared", [0.5]), cpu.monitor("lock"), cpu.mailbox("box", 2)
        common = {"state": {"total": 0.25}}
        args = {"target": own[3], "bus": bus, "first": rng.choice([0.0, 0.001])}
        cpu.task(on=bus, deadline=0.01, priority=rng.randrange(3), args=args, **common)(_listener)
        for i in range(3):
            code = rng.choice([_filter, _instant, _locked, _poster, _fetcher] + [_sender] * (i < 2))
            args = {"source": rng.choice(signals), "target": rng.choice(own)}
            args |= {"first": rng.randrange(3) / 1000, "weight": rng.uniform(-1, 1)}
            more = {"bus": bus, "to": other}
            args |= more if code is _sender else {"second": rng.randrange(3) / 1000}
            common |= {"name": f"task{i}", "args": args, "priority": rng.randrange(3)}
            period, offset = rng.choice([0.015, 0.02, 0.03]), rng.choice([0, 0, 0.002, 0.035])
            if code in (_instant, _poster) and rng.random() < 0.5:
                cpu.timer(f"timer{i}", cpu.handler(**common)(code), at=offset, period=period)
            else:
                timing = {"period": period, "offset": offset, "releases": [0.001] * (i == 0)}
                cpu.task(preemptible=rng.random() < 0.8, **timing, **common)(code)
    return m, signals


def without_kernels(graph):
    roots = [v for v in graph.initial if not v.name.endswith(("misses", "power"))]
    folded = fold(graph, graph.parameters, roots, from_start=True, taps={})
    assert folded.foreign.keys().isdisjoint(roots)
    result = folded.graph.copy()
    result.realtime = None
    return extract_switches(result)


def compare(seed, stop=0.3):
    m, signals = random_model(seed)
    equivalent = Extended(**vars(draft_of(m).snapshot()), extend=without_kernels)
    simulators = m.compile(jit=False), Simulator(equivalent, m.resolution, "auto", False)
    real, found = (sim.run(stop, every=0.001, record=signals) for sim in simulators)
    for signal in signals:
        np.testing.assert_allclose(found[signal], real[signal], rtol=0, atol=1e-9, err_msg=signal)


@pytest.mark.parametrize("seed", range(4))
def test_equivalent_graph_runs_as_the_tasks_do(seed):
    compare(seed)

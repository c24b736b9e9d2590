"""Networks against the results of TrueTime's core, and against published cases."""

import json

import numpy as np
import pytest
import sympy as sp

import symsim as ss
from symsim import blocks, networks
from tests import REFERENCE
from tests.models import networked_servo, scripted

CLASSES = {
    "can": lambda **given: networks.CAN(queue="fifo", **given),
    "csma_cd": networks.Ethernet,
    "fdma": networks.FDMA,
    "flexray": networks.FlexRay,
    "profinet": networks.Profinet,
    "round_robin": networks.RoundRobin,
    "switched_ethernet": networks.SwitchedEthernet,
    "tdma": networks.TDMA,
}
WIRED = [
    path
    for path in sorted(REFERENCE.glob("network/*.json"))
    if not {"wlan", "stats"} & set(path.stem.split("_"))
]


def network_of(case):
    params = dict(case["params"])
    return CLASSES[case["protocol"]](bitrate=params.pop("rate"), **params)


@pytest.mark.parametrize("jit", [True, False])
@pytest.mark.parametrize("path", WIRED, ids=lambda path: path.stem)
def test_arrivals_match_the_reference(path, jit):
    case = json.loads(path.read_text())
    m = scripted(network_of(case), case["nodes"], case["sends"])
    logs = m.compile(jit=jit).run(case["stop"]).logs
    arrivals = sorted(
        (send, node, time)
        for node in range(1, case["nodes"] + 1)
        for time, send in logs[f"n{node}.got"].items()
    )
    expected = sorted((each["send"], each["dst"], each["arrival"]) for each in case["expected"])
    np.testing.assert_allclose(arrivals, expected, rtol=0, atol=1e-9)


def poisson_sender(rt, bus, rate, duration):
    end = rt.now + duration
    while True:
        yield rt.sleep(rt.random.exponential(1 / rate))
        if rt.now > end:
            return
        rt.send(bus, 5, 0.0, bits=1000)


def burst_sender(rt, bus):
    if rt.now < 10:
        rt.send(bus, 5, 0.0, bits=1000)


def latency_study(m, bus, nodes, case, seeds):
    """The mean latency and its standard error, and the latencies of some of the runs."""
    for number in case["senders"]:
        if case["traffic"] == "poisson":
            rate, duration = case["frames_per_second_per_sender"], case["duration"]
            args = {"bus": bus, "rate": rate, "duration": duration}
            nodes[number - 1].task(releases=[case["start"]], args=args)(poisson_sender)
        else:
            timing = {"period": case["burst_interval"], "offset": case["start"]}
            nodes[number - 1].task(**timing, args={"bus": bus})(burst_sender)
    m.metric("latency", bus.mean_latency)
    m.metric("delivered", bus.delivered)
    sim = m.compile()
    ds = sim.sweep(13.0, replicas=seeds, seed=1)
    mean = float((ds["latency"] * ds["delivered"]).sum() / ds["delivered"].sum())
    tables = [sim.run(13.0, seed=1, replica=k, times=[0]).messages for k in range(40)]
    latencies = np.concatenate([(table["arrived"] - table["sent"]).dropna() for table in tables])
    return mean, float(ds["latency"].std()) / np.sqrt(seeds), latencies


@pytest.mark.parametrize("number", range(5))
def test_ethernet_latency_matches_the_reference_within_sampling_error(number):
    reference = json.loads((REFERENCE / "network/stats_csma_cd.json").read_text())
    case, m = reference["cases"][number], ss.Model()
    bus, nodes = (
        m.add("bus", network_of(reference)),
        [m.add(f"n{k}", ss.Kernel()) for k in range(5)],
    )
    bus.attach(*nodes)
    mean, error, latencies = latency_study(m, bus, nodes, case, 200)
    expected = case["expected"]["latency"]
    assert abs(mean - expected["mean"]) < 4 * np.hypot(error, expected["mean_stderr"])
    assert latencies.min() == pytest.approx(expected["min"], abs=1e-9)
    for share in (0.25, 0.5, 0.75, 0.9):
        quantile = expected["quantiles"][str(share)]
        assert np.mean(latencies < quantile - 1e-9) - 0.04 < share
        assert np.mean(latencies < quantile + 1e-9) + 0.04 > share


@pytest.mark.parametrize("name", ["clean", "disturbing_task", "interference"])
def test_networked_servo_matches_the_reference(name):
    case = json.loads((REFERENCE / f"control/networked_{name}.json").read_text())
    m = networked_servo(
        interferes=bool(case["interferer"]), disturbed=bool(case["disturbing_task"])
    )
    sim, expected = m.compile(), case["expected"]
    y = sim.run(case["stop"], every=case["grid"]["step"])["servo"]
    np.testing.assert_allclose(y, expected["y"], rtol=0, atol=1e-6 * np.ptp(expected["y"]))
    times, values = np.transpose(expected["writes"])
    r = sim.run(case["stop"], times=times)
    finished = r.jobs.query("task == 'actuate'")["finish"].dropna()
    np.testing.assert_allclose(finished, times, rtol=0, atol=1e-9)
    np.testing.assert_allclose(r["actuator.u"], values, rtol=0, atol=1e-6 * np.ptp(values))


def test_can_bus_order_is_that_of_davis_and_others():
    m = ss.Model()
    bus, sink = m.add("bus", networks.CAN(125_000)), m.add("sink", networks.Receive())
    for priority, (name, period) in enumerate({"A": 0.0025, "B": 0.0035, "C": 0.0035}.items()):
        send = m.add(name, networks.Send(sink, period=period, bits=125, priority=priority))
        m.connect(0.0, send)
        bus.attach(send)
    bus.attach(sink)
    table = m.compile().run(0.0174).messages.dropna().sort_values("arrived")
    assert " ".join("ABC"[src - 1] for src in table["src"]) == "A B C A B A C B A C A B C A B A C"
    worst = (table["arrived"] - table["sent"]).groupby(table["src"]).max()
    assert worst[3] == pytest.approx(0.0035)


@pytest.mark.parametrize(("share", "radius"), [(0.1, 1.5), (0.25, 0.866025), (0.4, 1.095445)])
def test_delayed_integrator_grows_at_its_spectral_radius(share, radius):
    m, h = ss.Model(), 0.1
    link, x = m.add("link", networks.Link(share * h)), m.add("x", blocks.Integrator(x0=1.0))
    receive = m.add("receive", networks.Receive())
    send = m.add("send", networks.Send(receive, period=h))
    link.attach(send, receive)
    m.connect(x, send)
    m.connect(-3 / h * receive, x)
    samples = m.compile().run(12 * h, every=h)["x"]
    # The samples follow a recurrence of second order, whose roots are the loop's.
    a, b = np.linalg.lstsq(np.column_stack([samples[1:-1], samples[:-2]]), samples[2:])[0]
    assert abs(np.roots([1, -a, -b])).max() == pytest.approx(radius, abs=1e-6)


def test_periodic_sampling_has_three_times_the_variance_of_event_based():
    m = ss.Model()
    link, period = m.add("link", networks.Link()), m.param("period", 0.1)
    noise = m.add("noise", blocks.WhiteNoise(1.0, period=2e-4))
    for name in ("periodic", "event"):
        x, receive = m.add(name, blocks.Integrator()), m.add(f"{name} in", networks.Receive())
        timing = {"period": period} if name == "periodic" else {"on": ss.rises(sp.Abs(x) - 0.3)}
        send = m.add(f"{name} out", networks.Send(receive, **timing))
        link.attach(send, receive)
        m.connect(noise, x)
        m.connect(x, send)
        m.when(f"{name} reset", receive.trigger, {x: x - receive})
        m.metric(f"{name} variance", ss.mean(x**2))
        m.metric(f"{name} sends", link.sent_by(send).sent)
    sim = m.compile()
    event = sim.sweep(20.0, replicas=16).drop_vars("status").mean()
    params = {"period": 20.0 / float(event["event sends"])}
    periodic = sim.sweep(20.0, replicas=16, params=params)["periodic variance"].mean()
    # 3,500 intervals leave a standard error of about 2.5%.
    assert float(periodic / event["event variance"]) == pytest.approx(3, rel=0.08)

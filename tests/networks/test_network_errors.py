"""Wrong networks and wrong calls, and the words that name them."""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.stats

import symsim as ss
from symsim import blocks, networks
from tests.models import networked_servo


class Packet(NamedTuple):
    count: int
    x: float


def pair(code, network=None, **attachment):
    m = ss.Model()
    bus = m.add("bus", network or networks.CAN(1000))
    a, b, loose = (m.add(name, ss.Kernel()) for name in ("a", "b", "loose"))
    bus.attach(a, b, **attachment)
    a.task(name="talk", releases=[0.5], args={"bus": bus, "loose": loose})(code)
    return m


SLOTS = {"slot_bits": 100, "schedule": [2]}


@pytest.mark.parametrize(
    ("code", "options", "words"),
    [
        (
            lambda rt, bus, loose: rt.send(bus, 3, 0.0),
            {},
            "gave 3, which is no node of 'bus'.*1 'a', 2 'b'",
        ),
        (lambda rt, bus, loose: rt.send(bus, loose, 0.0), {}, "gave 'loose', which is no node"),
        (
            lambda rt, bus, loose: rt.send(bus, 2, np.zeros(2)),
            {},
            "wrong kind of data to 'bus', which carries one number",
        ),
        (
            lambda rt, bus, loose: rt.send(bus, 2, 1.0),
            {"message": Packet},
            r"carries a Packet\(count, x",
        ),
        (
            lambda rt, bus, loose: rt.send(bus, 2, (1.0, 2.0)),
            {"size": 3},
            "does not have 3 elements",
        ),
        (lambda rt, bus, loose: rt.send(bus, 2, 0.0, bits=-1), {}, "the value -1"),
        (lambda rt, bus, loose: rt.receive(bus), {}, "received from 'bus' with no message"),
        (lambda rt, bus, loose: rt.send(bus, 2, 0.0, slot=3), {}, "no place for the frame"),
        (
            lambda rt, bus, loose: rt.send(bus, 2, 0.0),
            {"network": networks.TDMA(1000, **SLOTS)},
            "no place.*'a' sent",
        ),
    ],
)
def test_a_wrong_call_names_the_task_and_the_cause(code, options, words):
    with pytest.raises(ss.SimulationError, match=words) as caught:
        pair(code, **options).compile().run(1.0)
    assert caught.value.t == 0.5
    assert "test_network_errors.py" in str(caught.value)


class Sizeless(NamedTuple):
    x: np.ndarray


def silent(rt, bus, loose):
    pass


def unattached():
    m = ss.Model()
    bus = m.add("bus", networks.CAN(1000))
    m.add("cpu", ss.Kernel()).task(name="talk", period=1)(lambda rt: rt.send(bus, 1, 0.0))
    return m


def with_block(block, attach=True):
    m = ss.Model()
    m.add("bus", networks.CAN(1000)).attach(*[m.add("block", block)] * attach)
    return m


ENTRY = {"id": 1, "src": 1, "dst": 2, "start": 0.0, "duration": 0.1}


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: pair(silent, networks.CAN(1000, loss=1.5)), "loss must be a probability"),
        (lambda: pair(silent, networks.CAN(0)), "bitrate must be positive"),
        (lambda: pair(silent, networks.CAN(1000, queue="lifo")), "Did you mean 'fifo'"),
        (lambda: pair(silent, networks.FDMA(1000, shares=[0.6, 0.6])), "more than 1"),
        (lambda: pair(silent, networks.FDMA(1000, shares=[1.0])), "1 shares and 2 nodes"),
        (
            lambda: pair(silent, networks.TDMA(1000, slot_bits=8, schedule=[1, 3])),
            "node 3 in its schedule",
        ),
        (lambda: pair(silent, networks.TDMA(1000, slot_bits=8, schedule=[])), "no node a slot"),
        (lambda: pair(silent, networks.TDMA(1000, slot_bits=8, schedule=[1.5])), "holds 1.5"),
        (
            lambda: pair(silent, networks.Profinet(1e3, nrt_bits=9, next_hop=[[1, 1], [1, 2]])),
            "no way from node 1 to node 2",
        ),
        (
            lambda: pair(
                silent, networks.Profinet(1e3, nrt_bits=9, irt_schedule=[ENTRY, ENTRY | {"id": 2}])
            ),
            "frames 1 and 2",
        ),
        (lambda: pair(silent, networks.Link(scipy.stats.norm())), "no times"),
        (lambda: pair(silent, networks.Link(loss=0.9, burst=2)), "burst must be"),
        (lambda: pair(silent, message=Sizeless), "'x' of Sizeless has no fixed size"),
        (lambda: pair(silent, networks.CAN(1000, los=0.1)), "Did you mean 'loss'"),
        (lambda: pair(lambda rt, bus, loose: rt.send(bus, 2, "ping")), "gives 'ping' as data"),
        (lambda: pair(lambda rt, bus, loose: rt.receive(bus).src == loose), r"rt.node\(network"),
        (unattached, "'cpu' uses 'bus', and is not attached"),
        (lambda: with_block(networks.Receive(), attach=False), "Receive 'block' is not attached"),
        (lambda: with_block(networks.Receive(size=2)), "size 2, and 'bus' carries one number"),
        (lambda: with_block(networks.Receive(), attach=2), "twice"),
        (lambda: with_block(blocks.Gain(2)), "cannot be a node"),
        (lambda: with_block(networks.Send(1)), "never send"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_line(build, words):
    with pytest.raises(ss.SymsimError, match=words) as caught:
        build().compile()
    assert "test_network_errors.py" in str(caught.value)


def test_a_swept_loss_out_of_range_fails_its_own_run():
    ds = networked_servo().compile().sweep(0.1, grid={"loss": [0.5, 1.5]})
    assert ds["status"].values.tolist() == ["ok", "invalid parameter"]

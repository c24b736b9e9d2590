"""Wireless networks with AODV: how the cost grows with the number of nodes."""

import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

import symsim as ss
from benchmarks.events import example
from benchmarks.measure import best_time

SPACING, FRAMES = 9.0, 40_000


def _talk(rt, aodv, to):
    yield rt.sleep(rt.random.uniform(0, 0.5))
    rt.try_post(aodv.outbox, aodv.Datagram(to, rt.now))


def _listen(rt, aodv):
    rt.try_fetch(aodv.inbox)


def field(count):
    """A jittered grid. Every seventh node sends twice a second to one that is two hops away."""
    m, side, rng = ss.Model(), math.ceil(count**0.5), np.random.default_rng(0)
    radio = m.add("radio", ss.networks.WLAN(tx_power_dbm=-8))
    nodes = [m.add(f"n{k}", ss.Kernel()) for k in range(count)]
    places = SPACING * np.column_stack(np.divmod(np.arange(count), side)) + rng.uniform(
        -1, 1, (count, 2)
    )
    radio.attach(*nodes, positions=places)
    aodv = ss.networks.AODV(radio, nodes, diameter=5)
    for k in range(0, count, 7):
        to = k + 2 * side if k + 2 * side < count else k - 2 * side
        nodes[k].task(period=0.5, args={"aodv": aodv, "to": to + 1})(_talk)
        nodes[to].task(name=f"from {k}", on=aodv.inbox, args={"aodv": aodv})(_listen)
    return m


def _measure(count):
    start = time.perf_counter()
    m = field(count) if count else example("aodv")["seven_nodes"]()
    declared = time.perf_counter()
    sim = m.compile()
    options = {"times": [0], "record": [], "logs": False, "progress": False}
    sim.run(0.0, **options)
    figures = {"declare": declared - start, "compile": time.perf_counter() - declared}
    stop = FRAMES / count if count else 20.0
    seconds = best_time(lambda: sim.run(stop, **options))
    figures |= {
        "frame": seconds / sim.run(stop, **options).traffic["sent"].item(),
        "pace": stop / seconds,
    }
    print(
        json.dumps(figures | {"memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6})
    )


def _in_new_process(count, **environment):
    # By way of a shell, since a forked child would inherit this process's peak of memory.
    command = ["sh", "-c", '"$0" -m benchmarks.wireless "$1"; :', sys.executable, str(count)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    return json.loads(done.stdout)


def many_radios():
    print("\nAODV on 802.11b at constant density. Compiling is from an empty cache.")
    for count in (7, 70, 700, 0):
        with tempfile.TemporaryDirectory() as empty:
            cold, warm = (_in_new_process(count, SYMSIM_CACHE=empty) for _ in range(2))
        print(
            f"  {f'{count} nodes' if count else 'the seven-node scenario':24}"
            f"{warm['frame'] * 1e6:5.1f} µs a frame, {warm['pace']:9,.0f} times real time, "
            f"{cold['memory']:.2f} GB; declared in {warm['declare']:.1f} s, compiled in "
            f"{cold['compile']:.1f} s, of which {warm['compile']:.1f} s remain with a cache"
        )


if __name__ == "__main__":
    _measure(int(sys.argv[1]))

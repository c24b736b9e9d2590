"""What requirements cost a sweep, and a search for the worst case against the same over SimPy."""

import time

import numpy as np

import symsim as ss
from benchmarks.measure import as_in_work, installed, one_core
from benchmarks.servo import servo_model
from benchmarks.simpy_servo import STOP, simpy_servo
from symsim.analysis.falsification import search_options


def required_servo(kinds=("low", "settled", "brief", "recovers")):
    m = servo_model()
    y, u = m["servo"], m["actuator.u"]
    claims = {
        "low": ss.always(y < 1.3),
        "settled": ss.always(abs(y - 1) < 0.05, after=0.5),
        "brief": ss.at_most(y > 1.05, seconds=0.1),
        "recovers": ss.whenever(y > 1.05, y < 1.02, within=0.2),
        "gentle": ss.always(abs(u) < 5),
        "arrives": abs(ss.final(y) - 1) < 0.01,
    }
    for name in kinds:
        m.require(name, claims[name])
    return m


def cost(runs=8192, repeats=5):
    sets = {
        "none": (),
        "four on the output": ("low", "settled", "brief", "recovers"),
        "output, command and a metric": ("low", "settled", "gentle", "arrives"),
        "one on the output": ("low",),
    }
    sims = {name: required_servo(kinds).compile() for name, kinds in sets.items()}
    grid = {"K": np.linspace(0.5, 2, runs)}
    for is_long in (False, True):
        best = dict.fromkeys(sims, np.inf)
        with one_core(), as_in_work(is_long):
            for _ in range(repeats + 2):
                for name, sim in sims.items():
                    start = time.process_time()
                    sim.sweep(STOP, grid=grid, threads=1, progress=False)
                    best[name] = min(best[name], time.process_time() - start)
        engine = "specialised" if is_long else "general"
        print(f"\nRequirements in a sweep of the networked servo, {engine} engine (target +25%)")
        for name, seconds in best.items():
            more = seconds / best["none"] - 1
            print(f"  {name:32}{seconds / runs * 1e6:8.2f} µs a run{more:+8.0%}")


def falsifying(runs=4096):
    """The requirement is on the last value, which is all that the SimPy model gives."""
    from scipy.optimize import differential_evolution

    print(
        f"\nThe worst case of the networked servo in {runs:,} runs, one thread (target 100 times)"
    )
    if not installed("simpy"):
        return
    sim, bounds = required_servo(["arrives"]).compile(), np.array([[0.5], [4.5]])
    times = []
    with one_core():
        for _ in range(4):
            start = time.process_time()
            ours = ss.analysis.falsify(
                sim, "arrives", STOP, bounds={"K": bounds[:, 0]}, runs=runs, threads=1
            )
            times.append(time.process_time() - start)
        start = time.process_time()
        theirs = differential_evolution(
            lambda gain: 0.01 - abs(simpy_servo(float(gain[0])) - 1),
            **search_options(*bounds, runs),
        )
        peer = time.process_time() - start
    print(f"  symsim {min(times):7.3f} s, {ours.runs:,} runs, least margin {ours.margin:.9g}")
    print(f"  SimPy  {peer:7.3f} s, {theirs.nfev:,} runs, least margin {theirs.fun:.9g}")
    print(f"  {peer / min(times):.0f} times as fast")

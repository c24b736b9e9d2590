"""How the time to a first result grows with the model."""

import random
import time

import symsim as ss


def _first_result(count):
    """A new constant each time keeps the model out of the cache."""
    start = time.perf_counter()
    lag = ss.Model("lag")
    tau, u = lag.param("tau", 1.0), lag.input("u")
    x = lag.add("x", ss.blocks.Integrator())
    lag.connect((u - x) / tau, x)
    lag.output("y", x)
    m, signal = ss.Model("chain"), 1 + random.random()
    for k in range(count):
        stage = m.add(f"s{k}", lag)
        m.connect(signal, stage)
        signal = stage
    m.compile().run(5.0, every=0.5, progress=False)
    return time.perf_counter() - start


def chain():
    print("\nA chain of like subsystems, from building the model to its first result")
    _first_result(3)  # Imports numba and loads the engine.
    times = {count: min(_first_result(count) for _ in range(3)) for count in (10, 1000, 10_000)}
    for count, seconds in times.items():
        print(f"  {count:6,} subsystems: {seconds:6.2f} s, ratio {seconds / times[10]:5.1f}")

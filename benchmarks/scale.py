"""How the time to a first result, and to the equations, grows with the model."""

import random
import time

import symsim as ss
from benchmarks import released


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


def _stages(count):
    """A row of sampled loops, each of five blocks and with numbers of its own."""
    m, signal, blocks = ss.Model("stages"), ss.t, ss.blocks
    for k in range(count // 5):
        pid = m.add(f"pid{k}", blocks.DiscretePID(1 + random.random(), 0.5, period=0.1))
        limit = m.add(f"limit{k}", blocks.Saturation(-1, 1 + random.random()))
        lag = m.add(f"lag{k}", blocks.TransferFunction([1], [random.random(), 1]))
        gain, x = (
            m.add(f"gain{k}", blocks.Gain(random.random())),
            m.add(f"x{k}", blocks.Integrator()),
        )
        for source, target in [
            (signal - x, pid),
            (pid, limit),
            (limit, lag),
            (lag, gain),
            (gain, x),
        ]:
            m.connect(source, target)
        signal = x
    return m


def equation_times(count):
    """The CPU seconds of `m.equations()` alone, with its text, and with its LaTeX."""

    def seconds(show):
        m, start = _stages(count), time.process_time()
        show(m.equations())
        return time.process_time() - start

    str(_stages(10).equations())
    shows = (lambda eqs: None), str, (lambda eqs: eqs.latex())
    return [min(seconds(show) for _ in range(2)) for show in shows]


def equations():
    print(f"\nThe equations of 1,000 blocks, against those of {released.RELEASE}")
    pairs = zip(equation_times(1000), released.call(equation_times, 1000), strict=True)
    for name, (ours, before) in zip(("alone", "as text", "as LaTeX"), pairs, strict=True):
        print(f"  {name:10}{ours:6.2f} s, before {before:6.2f} s, ratio {ours / before:5.2f}")

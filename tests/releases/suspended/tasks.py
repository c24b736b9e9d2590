"""Tasks whose locals release 0.1.0 laid out otherwise than we do. Never edit them.

With that release on the path, ``python tasks.py`` wrote the files beside this one.
"""

from pathlib import Path

import numpy as np

import symsim as ss

PAUSES = {
    "whole": (0.5, 2.5),
    "plain": (0.125, 0.5, 1.5),
    "doubtful": (0.5,),
    "lost": (0.5,),
    "rounded": (0.5,),
}
BYTES = np.array([200, 100, 7], np.uint8)


def loops_over_lists(rt, out, clock):
    a, b, total = 1.5 + rt.now, 2.5, 0
    for x in [a, b, 3]:
        for count, gain in [(1, a), (2, 0.25)]:
            yield rt.execute(0.4)
            total += x * count + gain
        rt.log(out, total)
    for i, j in zip(reversed(range(2)), reversed((5, 6))):  # noqa: B905
        yield rt.execute(0.4)
        rt.log(out, 10 * i + j)


def measure(rt, value, gain=1.0):
    yield rt.execute(1.0)
    if value > 0:
        return value * gain


def asks_for_none(rt, out, clock):
    first = yield from measure(rt, 4.0)
    second = yield from measure(rt, gain=rt.random.uniform(2, 2), value=rt.random.uniform(3, 3))
    weight = 7
    yield rt.execute(1.0)
    rt.log(out, -1 if first is None else first + weight)
    rt.log(out, second if second else -1)


def reads_in_a_comprehension(rt, out, clock):
    if rt.now < 100:
        gain = 3.0
    offset = 11
    yield rt.execute(3.0)
    rt.log(out, offset + sum([gain * k for k in range(3)]))


def searches_signals(rt, out, clock):
    """That release had `any` and `all` only with ``jit=False``, and then no lasting locals."""
    yield rt.execute(0.25)
    rt.log(out, any(rt.read(clock) > 0.125 + k for k in range(2)))
    rt.log(out, rt.read(clock))
    yield rt.execute(0.5)
    while not all(rt.read(clock) > k for k in range(3)):
        yield rt.execute(0.5)
    rt.log(out, rt.read(clock))


def has_narrow_numbers(rt, out, clock):
    wrapped = BYTES[0] + BYTES[1]
    small = BYTES.astype(np.uint64) + 1
    whole = np.uint64(5) + 1
    total = 0
    for byte in BYTES:
        total += byte
        yield rt.execute(1.0)
    rt.log(out, wrapped & 255)
    rt.log(out, small[2] + whole)
    rt.log(out, total & 255)


def keeps_handles(rt, out, clock):
    signal, log = clock, out
    pair = (np.clip(3, 0, 2), 2**-1, 1 + 2j)
    yield rt.execute(3.0)
    rt.log(log, rt.read(signal) + pair[0] + pair[1] + pair[2].imag)


def doubtful(rt, out, clock):
    count = BYTES[2] if rt.now < 100 else len(BYTES)
    yield rt.execute(1.0)
    rt.log(out, count)


def lost(rt, out, clock):
    k = 5 + rt.now
    yield rt.execute(1.0)
    rt.log(out, k + sum(k for k in range(3)))


def rounded(rt, out, clock):
    half = 0.5
    for x in [(1 << 60) + 1, half]:
        yield rt.execute(1.0)
        rt.log(out, x % 2)


TASKS = {
    "whole": [
        loops_over_lists,
        asks_for_none,
        reads_in_a_comprehension,
        has_narrow_numbers,
        keeps_handles,
    ],
    "plain": [searches_signals],
    "doubtful": [doubtful],
    "lost": [lost],
    "rounded": [rounded],
}


def model(name):
    m = ss.Model(name)
    for task in TASKS[name]:
        cpu = m.add(task.__name__, ss.Kernel())
        cpu.task(period=10.0, args={"out": cpu.log("out"), "clock": ss.t})(task)
    return m


def overruns(rt):
    yield rt.execute(1.5)


def complains(rt, out):
    rt.log(out, 1.0)


def without_a_budget():
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    handler = cpu.handler(args={"out": cpu.log("out")})(complains)
    cpu.task(period=2.0, deadline=1.0, budget=np.inf, on_overrun=handler)(overruns)
    return m


if __name__ == "__main__":
    assert ss.__version__ == "0.1.0"
    without_a_budget().save(Path(__file__).parent / "without a budget.json")
    for name, pauses in PAUSES.items():
        run = model(name).compile(jit=False).start(times=[9.0])
        for pause in pauses:
            run.advance(pause)
            run.save(Path(__file__).parent / f"{name} at {pause}.json")

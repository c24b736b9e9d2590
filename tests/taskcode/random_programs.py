"""Compares what symsim makes of random tasks and components with what CPython does.

    python -m tests.taskcode.random_programs FIRST COUNT [--plain]

prints each program that is wrong or refused, and then the counts. `--plain` sets `jit=False`.
"""

import argparse
import collections
import faulthandler
import random
import re
import runpy
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import symsim as ss
from tests.taskcode.python_oracle import (
    JOBS,
    PERIOD,
    Outcome,
    agree,
    output_names,
    reliable_outcome,
)
from tests.taskcode.random_sources import Writer

SAME, SAME_ERROR, REFUSED, WRONG = "same", "same error", "refused", "WRONG"


class Trial(NamedTuple):
    seed: int
    source: str
    python: Outcome
    symsim: Outcome
    verdict: str

    def __str__(self):
        listing = [f"{n:3} {line}" for n, line in enumerate(self.source.splitlines(), 1)]
        lines = [f"=== {self.seed}: {self.verdict}", *listing]
        for who, outcome in [("CPython", self.python), ("symsim", self.symsim)]:
            lines.append(f"{who}: {[value for _, value in outcome.values]}")
            if outcome.error:
                lines.append(f"    lines {list(outcome.lines)}: {outcome.error}")
        for number, pair in enumerate(zip(self.python.values, self.symsim.values, strict=False)):
            if not agree(pair[:1], pair[1:]):
                lines.append(f"Entry {number} (time, value) is {pair[1]}, and should be {pair[0]}.")
                break
        return "\n".join(lines)

    def reason(self):
        """symsim's message, without what is particular to this program."""
        return re.sub(r"`.*?`|'.*?'|\(program_.*?\)|\b[a-z]*[\d.]*\d", "_", self.symsim.error)[:200]


def program(seed):
    """The source for this seed, and what CPython makes of it."""
    stream = random.Random(seed)
    is_component, has_arrays, may_fail = (stream.random() < share for share in (0.25, 0.45, 0.25))
    while True:
        source = Writer(stream, is_component, has_arrays).source()
        outcome = reliable_outcome(source)
        if outcome and (may_fail or not outcome.error) and len(outcome.values) < 200:
            return source, outcome


def _model(file):
    """The model of a program, and a function that takes the observed values from its result."""
    given = {"Component": ss.Component, "State": ss.State, "Output": ss.Output}
    names, m = runpy.run_path(str(file), given), ss.Model()
    if part := names.get("Part"):
        m.add("part", part(), **{"period": PERIOD} if "on_step" in vars(part) else {})
        return m, lambda r: [
            (float(t) - PERIOD / 2, float(r[f"part.{name}"][row]))
            for row, t in enumerate(r.t)
            if t % PERIOD
            for name in output_names(part)
        ]
    cpu = m.add("cpu", ss.Kernel())
    cpu.task(period=PERIOD, state=names["state"](), args={"out": cpu.log("out")})(names["task"])
    return m, lambda r: list(r.logs["cpu.out"].items())


def simulated(file, jit):
    times = (np.arange(JOBS) + 0.5) * PERIOD
    try:
        with warnings.catch_warnings(action="ignore"):
            m, observed = _model(file)
            return Outcome(observed(m.compile(jit=jit).run(JOBS * PERIOD - 1 / 16, times=times)))
    except ss.SymsimError as error:
        result = getattr(error, "result", None)
        lines = tuple(map(int, re.findall(rf"{file.name}:(\d+)", str(error))))
        text = f"{type(error).__name__}: {error}"
        return Outcome(observed(result) if result is not None else [], text, lines)


def verdict(python, symsim):
    if not symsim.error:
        return SAME if not python.error and agree(python.values, symsim.values) else WRONG
    if not symsim.lines or not agree(python.values[: len(symsim.values)], symsim.values):
        return WRONG
    has_run = symsim.error.startswith("SimulationError")
    is_as_far = len(python.values) == len(symsim.values)
    if set(python.lines) & set(symsim.lines) and (is_as_far or not has_run):
        return SAME_ERROR
    # It may have gone past the line that fails in Python.
    if python.error and has_run and is_as_far and min(symsim.lines) > max(python.lines):
        return WRONG
    return REFUSED


def trial(seed, folder, jit=True):
    source, python = program(seed)
    file = Path(folder, f"program_{seed}.py")
    file.write_text(source)
    try:
        symsim = simulated(file, jit)
    except Exception:
        symsim = Outcome([], traceback.format_exc(limit=-4))
    return Trial(seed, source, python, symsim, verdict(python, symsim))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--plain", action="store_true")
    options, start = parser.parse_args(), time.monotonic()
    seeds, reasons = collections.defaultdict(list), collections.defaultdict(list)
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as folder:
        try:
            for seed in range(options.first, options.first + options.count):
                found = trial(seed, folder, jit=not options.plain)
                seeds[found.verdict].append(seed)
                print(
                    found if found.verdict in (REFUSED, WRONG) else f"=== {seed}: {found.verdict}",
                    flush=True,
                )
                if found.verdict == REFUSED:
                    reasons[found.reason()].append(seed)
        finally:
            for reason, refused in sorted(reasons.items(), key=lambda item: -len(item[1])):
                print(f"{len(refused):5} {reason} {refused[:5]}")
            print({name: len(seeds[name]) for name in (SAME, SAME_ERROR, REFUSED, WRONG)})
            print(f"Wrong: {seeds[WRONG]}. It took {time.monotonic() - start:.0f} s.")
    return bool(seeds[WRONG])


if __name__ == "__main__":
    raise SystemExit(main())

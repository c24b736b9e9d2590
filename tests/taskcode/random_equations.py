"""Compares the equations of random tasks, evaluated without the engine, with CPython and a run.

    python -m tests.taskcode.random_equations FIRST COUNT

prints each task that is wrong or refused, and then the counts and the reasons for giving up.
The runs have `jit=False`.
"""

import argparse
import collections
import random
import runpy
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import sympy as sp

import symsim as ss
from codegen.symbolic import functions as fn
from codegen.symbolic.terms import Slot, Term, Variable
from symsim.compiler.pipeline import derive
from symsim.compiler.tasks.symbolic.job import Opaque
from symsim.compiler.tasks.symbolic.trace import job_of
from symsim.model.diagram import draft_of
from tests.taskcode.python_oracle import JOBS, PERIOD, reliable_outcome
from tests.taskcode.random_sources import Writer
from tests.taskcode.shown_tasks import logged_as_shown

SHOWN, GIVEN_UP, REFUSED, WRONG = "shown", "given up", "refused", "WRONG"
_OPERATIONS = {
    sp.Add: lambda *terms: sum(terms),
    sp.Pow: np.power,
    sp.atan2: np.arctan2,
    fn.Both: lambda a, b: bool(a and b),
    fn.Either: lambda a, b: bool(a or b),
    fn.Where: lambda condition, a, b: a if condition else b,
}


def computed(expr, args):
    """In floats, and with the operations of a graph alone."""
    if isinstance(expr, Slot):
        return args[expr.number]
    if not expr.args:
        return np.float64(fn.as_float(expr))
    if isinstance(expr, fn.Entry):
        return expr.args[0].values[int(np.nan_to_num(computed(expr.args[1], args)))]
    if expr.is_Mul:
        below = [x.base for x in expr.args if x.is_Pow and x.exp == -1]
        above = [x for x in expr.args if not (x.is_Pow and x.exp == -1)]
        return np.divide(*(np.prod([computed(x, args) for x in side]) for side in (above, below)))
    name = type(expr).__name__
    function = _OPERATIONS.get(expr.func) or getattr(expr.func, "fold", None)
    function = function or getattr(np, name, None) or (lambda x: fn.as_float(expr.func(x)))
    return np.float64(function(*(computed(arg, args) for arg in expr.args)))


def run_job(job, known, answer):
    """Go through one job's effects. `answer` gets each with its numbers, and gives its results."""
    known = dict(known)

    def value(x):
        if isinstance(x, Term):
            return computed(x.form.expr, [value(arg) for arg in x.args])
        if isinstance(x, Variable) and x not in known:
            known[x] = value(job.definitions[x])
        return known[x] if isinstance(x, Variable) else np.float64(x)

    with np.errstate(all="ignore"):
        for effect in job.effects:
            unknowns = [*effect.results, *effect.answers.values()]
            results = [np.nan] * len(unknowns)
            if value(effect.when):
                arguments = {name: value(x) for name, x in effect.arguments.items()}
                results = answer(effect, [value(x) for x in effect.values], arguments) or []
            known.update(zip(unknowns, map(np.float64, results), strict=True))
        return {old: value(new) for old, new in job.segments[-1].state.items()}


def first_state(job):
    pairs = (zip(state.old, state.initial, strict=True) for state in job.states)
    return {old: np.float64(value) for each in pairs for old, value in each}


def logged(job, jobs, period, signals=None):
    """The times and values that a periodic task, alone on its CPU, logs by its equations."""
    state, log, now = first_state(job), [], 0.0

    def answer(effect, values, arguments):
        nonlocal now
        assert effect.kind != "raise"
        now = max(now + arguments.get("seconds", 0.0), arguments.get("time", 0.0))
        log.extend((now, value) for value in values if effect.kind == "log")
        if effect.kind == "read":
            return [signals[effect.target](now)]
        # The random programs draw, but never use what they get.
        return [now] * len(effect.results)

    for number in range(jobs):
        now = max(now, number * period)
        state = run_job(job, state, answer)
    return log


def first_job(m, number=0):
    return job_of(derive(draft_of(m).definition, 1e-9), number)


def program(seed):
    """The source of a task that does not fail, and what it logs in CPython."""
    stream = random.Random(seed)
    has_arrays = stream.random() < 0.5
    while True:
        source = Writer(stream, False, has_arrays).source()
        outcome = reliable_outcome(source)
        if outcome and not outcome.error and len(outcome.values) < 200:
            return source, outcome.values


def model_of(source, file):
    file.write_text(source)
    names, m = runpy.run_path(str(file)), ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    cpu.task(period=PERIOD, state=names["state"](), args={"out": cpu.log("out")})(names["task"])
    return m


def trial(seed, folder):
    """The verdict, and what there is to say about it."""
    source, expected = program(seed)
    try:
        with warnings.catch_warnings(action="ignore"):
            m = model_of(source, Path(folder, f"program_{seed}.py"))
            job = first_job(m)
        if isinstance(job, Opaque):
            return GIVEN_UP, job.reason
        found = {"terms": logged(job, JOBS, PERIOD), "lines": logged_as_shown(m, JOBS, PERIOD)}
        with warnings.catch_warnings(action="ignore"):
            run = m.compile(jit=False).run(JOBS * PERIOD - 1 / 16, times=[0.0])
        found["runs"] = list(run.logs["cpu.out"].items())
        if not seed % 4:
            assert str(m.equations()) and m.equations().latex()
    except ss.ModelError as error:
        return REFUSED, str(error)
    except Exception:
        return WRONG, f"{source}\n{traceback.format_exc(limit=-5)}"
    for what, log in found.items():
        if len(log) != len(expected):
            return WRONG, f"{source}\nThe {what} give {len(log)} entries, not {len(expected)}."
        for number, pair in enumerate(zip(log, expected, strict=True)):
            if not np.allclose(*pair, rtol=1e-9, atol=1e-9, equal_nan=True):
                return (
                    WRONG,
                    f"{source}\nThe {what} give {pair[0]} for entry {number}, not {pair[1]}.",
                )
    return SHOWN, ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    options, seeds, reasons = (
        parser.parse_args(),
        collections.defaultdict(list),
        collections.Counter(),
    )
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.count):
            verdict, words = trial(seed, folder)
            seeds[verdict].append(seed)
            if verdict in (WRONG, REFUSED):
                print(f"=== {seed}\n{words}", flush=True)
            elif verdict == GIVEN_UP:
                reasons[words] += 1
    print({verdict: len(each) for verdict, each in seeds.items()}, "wrong:", seeds[WRONG])
    for words, count in reasons.most_common():
        print(count, words)


if __name__ == "__main__":
    main()

"""Runs the source of a task or component with CPython and numpy alone.

It adds one rule to Python, from the manual: a state keeps its declared type and shape.
"""

import ast
import itertools
import math
import traceback
import types
import warnings
from typing import NamedTuple

import numpy as np

JOBS, PERIOD = 3, 64.0
TOLERANCE = 1e-12
# Libraries may differ in the last bit of these. All other arithmetic is exact by IEEE 754.
_INEXACT = {"sum", "mean", "sin", "cos", "tanh", "exp", "log", "acos", "atan2", "hypot", "pow"}


class Outcome(NamedTuple):
    """Pairs of a time and a value; and if it failed, the message and the lines that it blames."""

    values: list
    error: str = ""
    lines: tuple = ()


class UnsuitableError(Exception):
    """The program does something whose result symsim does not promise."""


def converted(value, declared):
    if isinstance(declared, np.ndarray):
        if np.shape(value) != declared.shape:
            raise ValueError("a state keeps its shape")
        return np.asarray(value).astype(declared.dtype, casting="same_kind", copy=False)
    if isinstance(declared, float | np.floating):
        return type(declared)(float(value))
    is_boolean = isinstance(declared, bool | np.bool_)
    if isinstance(value, float | np.floating) or (is_boolean and value not in (0, 1)):
        raise UnsuitableError
    # From a Python integer numpy raises OverflowError, where from its own it would wrap.
    return type(declared)(int(value))


class State:
    def __init__(self, fields):
        vars(self).update(fields)

    def __setattr__(self, name, value):
        vars(self)[name] = converted(value, vars(self)[name])


class Component(State):
    def __init__(self):
        fields = vars(type(self)).items()
        super().__init__(
            {name: field.initial for name, field in fields if hasattr(field, "initial")}
        )


def _field(initial, dtype=float):
    return types.SimpleNamespace(initial=initial if np.ndim(initial) else dtype(initial))


class Context:
    """Stands in for `rt` and `ctx`, for one task that has a CPU to itself."""

    def __init__(self):
        self.now, self.values, self.random = 0.0, [], np.random.default_rng(0)

    def execute(self, seconds):
        return seconds

    sleep = execute

    def log(self, _, value):
        self.values.append((self.now, float(value)))

    def schedule(self, after):
        assert after == PERIOD

    def finish(self, job):
        for seconds in job or ():
            self.now += float(seconds)


def run_task(task, state, context, jobs=JOBS, period=PERIOD):
    s = State({name: float(each) if type(each) is int else each for name, each in state.items()})
    for job in range(jobs):
        context.now = job * period
        context.finish(task(context, s, None))
        if context.now >= (job + 1) * period:
            raise UnsuitableError


def output_names(part):
    return [name for name in vars(part) if name.startswith("y")]


def _run_component(part, context):
    hook = getattr(part, "on_step", None) or part.on_event
    for job in range(JOBS):
        context.now = job * PERIOD
        hook(context)
        # Fields are signals, and a signal that is no number ends a run.
        if not all(np.isfinite(value).all() for value in vars(part).values()):
            raise UnsuitableError
        for name in output_names(part):
            context.log(None, getattr(part, name))


def run(source, **names):
    """Of a module's text or syntax tree."""
    names |= {"Component": Component, "State": _field, "Output": _field}
    context, code = Context(), compile(source, "<program>", "exec")
    with warnings.catch_warnings(action="ignore"):
        exec(code, names)
        try:
            if "Part" in names:
                _run_component(names["Part"](), context)
            else:
                run_task(names["task"], names["state"](), context)
        except (ArithmeticError, ValueError, IndexError, NameError, TypeError) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = tuple(frame.lineno for frame in frames if frame.filename == "<program>")
            return Outcome(context.values, f"{type(error).__name__}: {error}", lines)
    return Outcome(context.values)


def agree(first, second, tolerance=TOLERANCE):
    return len(first) == len(second) and all(
        math.isclose(one, two, rel_tol=tolerance) or (math.isnan(one) and math.isnan(two))
        for one, two in zip(itertools.chain(*first), itertools.chain(*second), strict=True)
    )


class _Watched(ast.NodeTransformer):
    """Passes the result of each operation through `watch(value, is_inexact)`."""

    def visit_BinOp(self, node):
        return self._watch(self.generic_visit(node), isinstance(node.op, ast.Pow | ast.MatMult))

    def visit_Call(self, node):
        name = getattr(node.func, "attr", None) or node.func.id
        return self._watch(self.generic_visit(node), name in _INEXACT)

    def visit_AugAssign(self, node):
        result = self._watch(ast.parse(ast.unparse(node.target), mode="eval").body, False)
        is_element = isinstance(node.target, ast.Subscript)
        return [self.generic_visit(node), *[ast.Expr(result)] * (not is_element)]

    def _watch(self, node, is_inexact):
        return ast.Call(ast.Name("watch", ast.Load()), [node, ast.Constant(is_inexact)], [])


def _watcher(directions):
    def watch(value, is_inexact):
        if isinstance(value, complex) or (type(value) is int and abs(value) > 2**53):
            raise UnsuitableError
        if not is_inexact or np.asarray(value).dtype.kind != "f":
            return value
        # Every library gets short results such as 2.5 ** 2 exactly.
        is_short = np.asarray(value * 256 % 1 == 0) & (abs(value) < 1000) | ~np.isfinite(value)
        moved = np.where(is_short, value, np.nextafter(value, next(directions) * math.inf))
        return moved if np.ndim(value) else type(value)(moved)

    return watch


def reliable_outcome(source):
    """What Python gives, or None if that depends on last bits or on integers beyond 2**53."""
    watched = ast.fix_missing_locations(_Watched().visit(ast.parse(source)))
    try:
        others = [
            run(watched, watch=_watcher(itertools.cycle(directions)))
            for directions in [(1,), (-1,), (1, -1), (-1, -1, 1)]
        ]
        outcome = run(source)
    except UnsuitableError:
        return None
    is_steady = all(
        agree(outcome.values, other.values, TOLERANCE / 20) and outcome.error == other.error
        for other in others
    )
    return outcome if is_steady else None

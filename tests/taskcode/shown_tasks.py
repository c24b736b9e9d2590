"""Carries out the lines that are shown for a task, as a reader with numpy would."""

import functools
import operator

import numpy as np
import sympy as sp

from symsim.compiler.display import forms
from symsim.compiler.display.devices import device_lines
from symsim.compiler.display.reading import Reading
from symsim.compiler.hierarchy import unfold
from symsim.compiler.pipeline import derive
from symsim.errors import users_line
from symsim.model import expressions as ex
from symsim.model.diagram import draft_of


def _folding(function):
    return lambda *args: functools.reduce(function, args)


def _wrapping(kind):
    return lambda x: float(np.int64(x).astype(kind))


_FUNCTIONS = {
    **dict.fromkeys(("Add", "Series"), _folding(operator.add)),
    "Min": _folding(np.minimum),
    "Max": _folding(np.maximum),
    "Pow": np.power,
    "Mod": np.mod,
    "And": _folding(np.logical_and),
    "Or": _folding(np.logical_or),
    "Not": np.logical_not,
    "StrictLessThan": np.less,
    "LessThan": np.less_equal,
    "Equality": np.equal,
    "StrictGreaterThan": np.greater,
    "GreaterThan": np.greater_equal,
    "Unequality": np.not_equal,
    "Abs": np.abs,
    "ceiling": np.ceil,
    "Trunc": np.trunc,
    "Sat": np.clip,
    "Transposed": lambda x: np.atleast_2d(x) if x.ndim < 2 else x.T,
    "Inverse": np.linalg.inv,
    "Join": lambda *args: np.hstack(args),
    "Dot": lambda a, b: np.outer(a, b) if a.ndim == 1 else a @ b,
    "Stack": lambda columns, *args: np.reshape(args, (-1, int(columns))),
    "Select": lambda whole, index: whole[int(index)],
    "Steps": lambda points, values, x: values[int(x)],
    "bitand": lambda a, b: int(np.nan_to_num(a)) & int(np.nan_to_num(b)),
    **{f"{u}int{n}": _wrapping(f"{u}int{n}") for u in ("", "u") for n in (8, 16, 32)},
}


def lines_of(m):
    model = draft_of(m).definition
    tree = unfold(model, users_line())
    reading = Reading(tree, derive(model, 1e-9))
    kernels = (scope for scope in tree.scopes if scope.definition.kernel)
    return [line for scope in kernels for line in device_lines(scope, reading)]


class _Reader:
    def __init__(self, lines):
        self.constants = {x.left: x.right for x in lines if isinstance(x.left, forms.Constant)}
        for line in lines:
            if getattr(line.right, "template", "").startswith("where"):
                self.constants |= dict(equation.args for equation in line.right.args[1:])
        self.known = {forms.Constant("inf"): np.inf}

    def __call__(self, expr):
        if expr in self.known:
            return self.known[expr]
        if expr in self.constants:
            return self(self.constants[expr])
        if isinstance(expr, ex.Numbers):
            return expr.values
        if isinstance(expr, forms.Sample):
            whole, index = expr.args[0].args
            return self(forms.Sample(whole, expr.args[1]))[int(index)]
        if isinstance(expr, sp.Piecewise):
            return next(self(value) for value, test in expr.args if self(test))
        if not expr.args:
            return bool(expr) if expr.is_Boolean and not expr.is_Symbol else np.float64(expr)
        if expr.is_Mul:
            below = [x.base for x in expr.args if x.is_Pow and x.exp == -1]
            above = [x for x in expr.args if not (x.is_Pow and x.exp == -1)]
            sides = ([1.0, *map(self, side)] for side in (above, below))
            return np.divide(*(functools.reduce(operator.mul, side) for side in sides))
        name = expr.func.__name__
        function = (
            _FUNCTIONS.get(name) or getattr(np, name, None) or (lambda x: float(expr.func(x)))
        )
        return function(*map(self, expr.args))


def logged_as_shown(m, jobs, period, signals=None):
    """The times and values that a periodic task, alone on its CPU, logs by its lines."""
    lines, log, now, states = lines_of(m), [], 0.0, []
    value = _Reader(lines)
    for line in lines:
        match getattr(line.right, "template", ""), line.right.args[1:]:
            case template, (*names, initial) if template.endswith(("start at {}", "starts at {}")):
                states += names
                value.known |= {forms.Sample(name, 0): value(initial) for name in names}
            case "{} is the identity matrix", (identity,):
                value.known[identity] = np.eye(int(identity.name.removeprefix("I_")))
    for number in range(jobs):
        now = max(now, number * period)
        for name, signal in (signals or {}).items():
            value.known[forms.Sample(forms.signal(name), 0)] = signal(now)
        for line in lines:
            template, args = getattr(line.right, "template", ""), line.right.args[1:]
            with np.errstate(all="ignore"):
                if not all(value(note.args[1]) for note in line.notes if note.template == "if {}"):
                    value.known[line.left] = np.nan
                elif template.startswith(("executes", "sleeps")):
                    now += value(args[0])
                elif template.startswith("logs"):
                    log.append((now, value(args[0])))
                elif template == "{} at this moment":
                    value.known[line.left] = signals[args[0].name](now)
                elif line.left is not None and not isinstance(line.left, forms.Constant):
                    is_given = template or isinstance(line.right, forms.Distribution)
                    value.known[line.left] = now if is_given else value(line.right)
            assert template != "fails" or not all(value(x.args[1]) for x in line.notes)
        new = {forms.Sample(x, 0): value(forms.Sample(x, 1)) for x in states}
        value.known |= new
    return log

"""Works out shown equations with numpy and SciPy, as a reader would, and compares with a run.

Each line is evaluated on the recorded signals that it names, and must give the one on its left.
Time is the last axis of every array. Ticks must fall on the grid.
"""

import functools
import itertools

import numpy as np
import sympy as sp
from numpy.testing import assert_allclose
from scipy import interpolate, signal

from symsim.compiler.display import forms
from symsim.compiler.display.sheet import LOOP
from symsim.model import expressions as ex

STEP = 1 / 1024


def _folding(function):
    return lambda *args: functools.reduce(function, args)


def _rows(*parts):
    return np.concatenate([np.atleast_2d(part) for part in parts])


def _dot(a, b):
    return np.einsum("...it,it->...t", a, b) if b.ndim == 2 else a[..., 0, :] * b


OPERATIONS = {
    **dict.fromkeys((sp.Add, forms.Series), _folding(np.add)),
    **dict.fromkeys((sp.Mul, forms.Elementwise), _folding(np.multiply)),
    **{f: getattr(np, f.__name__.lower()) for f in (sp.sin, sp.cos, sp.asin, sp.exp, sp.Abs)},
    **{f: getattr(np, f.__name__.lower()) for f in (sp.sign, sp.floor, sp.Mod, sp.Pow, sp.tan)},
    sp.Lt: np.less,
    sp.Le: np.less_equal,
    sp.Gt: np.greater,
    sp.Ge: np.greater_equal,
    sp.Eq: np.equal,
    sp.Ne: np.not_equal,
    sp.Not: np.logical_not,
    forms.Trunc: np.trunc,
    sp.And: _folding(np.logical_and),
    sp.Or: _folding(np.logical_or),
    sp.Min: _folding(np.minimum),
    sp.Max: _folding(np.maximum),
    forms.Sat: np.clip,
    ex.Join: _rows,
    ex.Dot: _dot,
    ex.Transposed: lambda a: a if a.ndim == 2 else a.swapaxes(0, 1),
    ex.Cross: lambda a, b: np.cross(a, b, axis=0),
    ex.Inverse: lambda a: np.linalg.inv(a.T).T,
    ex.Reduce: lambda kind, a: (np.sum, np.prod, np.min, np.max)[int(kind[0])](a, axis=0),
}


def _earlier(values, first):
    start = np.broadcast_to(np.asarray(first, float)[..., None], values[..., :1].shape)
    return np.concatenate([start, values[..., :-1]], axis=-1)


class Reader:
    def __init__(self, model, stop, jit=True):
        self.eqs = model.equations()
        self.lines = self.eqs._sheet
        self.t = np.arange(0, stop + STEP / 2, STEP)
        self.named = {line.left: line for line in self.lines if line.left is not None}
        signals = {s.name for line in self.lines for s in line.symbols()}
        self.recorded = known = sorted(signals & self.eqs._graph.signals.keys())
        run = model.compile(jit=jit).run(stop, times=self.t, record=known, rtol=1e-9, atol=1e-11)
        self.values = {name: np.asarray(run[name], float).T for name in known} | {"t": self.t}
        self.ticks, self.start = None, 0.0

    def constant(self, value):
        return np.asarray(value, float)[..., None] + 0 * self.t

    def by_name(self, table, name):
        """A number, or the array of its elements."""
        if name in table:
            return float(table[name])
        elements = [float(value) for key, value in table.items() if key.startswith(f"{name}[")]
        is_matrix = f"{name}[0, 0]" in table
        return np.reshape(elements, (round(len(elements) ** 0.5), -1) if is_matrix else -1)

    @functools.cached_property
    def initial(self):
        given = self.eqs.parameters
        starts = self.eqs.initial.items()
        return {k: v.xreplace({s: given.get(s.name) for s in v.free_symbols}) for k, v in starts}

    def symbol(self, symbol):
        if symbol.name not in self.values:
            line = self.named.get(symbol, self.named.get(forms.Sample(symbol, 0)))
            if line is None:
                return self.constant(self.by_name(self.eqs.parameters, symbol.name))
            # No run has this one. It may use its own past, so it is worked out tick by tick.
            self.values[symbol.name] = self.constant(0)
            for _ in self.ticks if line.right.has(forms.Sample(symbol, -1)) else [0]:
                self.values[symbol.name] = self(line.right)
        return self.values[symbol.name]

    def held(self, at_ticks):
        values = np.concatenate([0 * at_ticks[..., :1], at_ticks], axis=-1)
        return values[..., np.searchsorted(self.ticks, np.arange(len(self.t)), "right")]

    def sample(self, expr, shift):
        values = self(expr)[..., self.ticks]
        whole = expr.args[0] if expr.args else expr
        if whole in self.stepped:  # At a tick, a run has the next value of a state.
            values = (
                _earlier(values, self.by_name(self.initial, whole.name)) if shift < 1 else values
            )
        for _ in range(-shift):
            values = _earlier(values, 0)
        return self.held(values)

    @functools.cached_property
    def stepped(self):
        lefts = [left for left in self.named if isinstance(left, forms.Sample) and left.args[1]]
        return {symbol for left in lefts for symbol in left.free_symbols}

    def filtered(self, num, den, u):
        if self.ticks is None:
            return signal.lsim((num, den), u, self.t)[1]
        num = np.pad(num, (len(den) - len(num), 0))
        return self.held(signal.lfilter(num, den, u[self.ticks]))

    def transfer(self, ratio, u):
        (operator,) = ratio.atoms(forms.Operator)
        numbers = {s: self(s)[0] for s in ratio.free_symbols - {operator}}
        parts = sp.together(ratio.replace(forms.Series, sp.Add).xreplace(numbers)).as_numer_denom()
        num, den = (np.array(sp.Poly(p.doit(), operator).all_coeffs(), float) for p in parts)
        return self.filtered(num, den, self(u))

    def butterworth(self, u, kind, order, cutoff):
        hertz = self(cutoff)[..., 0]
        if self.ticks is None:
            return self.filtered(
                *signal.butter(int(order), 2 * np.pi * hertz, kind.name, True), self(u)
            )
        rate = 1 / (STEP * (self.ticks[1] - self.ticks[0]))
        return self.filtered(*signal.butter(int(order), hertz, kind.name, fs=rate), self(u))

    def lookup(self, expr):
        args = [self(arg) for arg in expr.args]
        if len(args) == 5:
            axes = [axis[:, 0] for axis in args[:2]]
            at = [np.clip(x, axis[0], axis[-1]) for x, axis in zip(args[3:], axes, strict=True)]
            return interpolate.interpn(axes, args[2][..., 0], np.transpose(at))
        points, values, x = args[0][:, 0], args[1][..., 0], args[2]
        if isinstance(expr, forms.Steps):
            return values[np.maximum(np.searchsorted(points, x, "right") - 1, 0)].T
        return np.squeeze([np.interp(x, points, each) for each in np.atleast_2d(values.T)])

    def __call__(self, expr):
        args = expr.args
        match expr:
            case ex.Numbers():
                return self.constant(expr.values)
            case sp.Symbol():
                return self.symbol(expr)
            case _ if not args:
                return self.constant(bool(expr) if expr.is_Boolean else float(expr))
            case sp.Piecewise():
                return np.select([self(c) != 0 for _, c in args], [self(v) for v, _ in args])
            case forms.Sample():
                return self.sample(args[0], int(args[1]))
            case forms.Before():
                return _earlier(self(args[0]), self(args[0])[0])
            case forms.At() if args[1] == 0 and args[0] in self.stepped:
                return self.constant(self.by_name(self.initial, args[0].name))
            case forms.At():
                return np.interp(self(args[1]), self.t, self(args[0]), left=0)
            case forms.Transfer():
                return self.transfer(*args)
            case forms.Butterworth():
                return self.butterworth(*args)
            case forms.Lookup():
                return self.lookup(expr)
            case forms.RateLimited():
                rows = zip(*map(self, args), strict=True)
                follow = lambda y, row: np.clip(row[0], y + row[1] * STEP, y + row[2] * STEP)  # noqa: E731
                return np.array([*itertools.accumulate(list(rows)[1:], follow, initial=self.start)])
            case forms.Play():
                rows = zip(*map(self, args), strict=True)
                drag = lambda y, row: np.clip(y, row[0] - row[1] / 2, row[0] + row[1] / 2)  # noqa: E731
                return np.array([*itertools.accumulate(rows, drag, initial=self.start)][1:])
            case ex.Select():
                places = [None if arg is sp.nan else int(arg) for arg in args[1:]]
                return self(args[0])[slice(*places) if places[1:] else places[0]]
            case ex.Stack():
                entries = np.array([self(arg) for arg in args[1:]])
                return entries.reshape(-1, int(args[0]), len(self.t)) if args[0] else entries
        return OPERATIONS[expr.func](*map(self, args))

    def moments(self, heading):
        """The first places on the grid at or after the moments that a heading names."""
        template, args = heading.template, heading.args[1:]
        if template == "{}, {}":
            return self.moments(args[1])
        if template.startswith("every"):
            first = self(args[1].rhs)[0] if args[1:] else 0
            return np.arange(round(first / STEP), len(self.t), round(self(args[0])[0] / STEP))
        if "becomes true" in template:
            return np.flatnonzero(np.diff(1.0 * self(args[0])) > 0) + 1
        height = (self(args[0]) - self(args[1])) * (-1 if "falls" in template else 1)
        # What is thrown back at once is below zero on both sides, but was heading past it.
        ahead = np.maximum(height[1:], (2 * height - _earlier(height, height[0]))[:-1])
        places = np.flatnonzero((height[:-1] < -1e-9) & (ahead >= -1e-9)) + 1
        return places[np.diff(places, prepend=-2) > 1]

    def check(self):
        """Returns the parts whose lines were checked."""
        with np.errstate(all="ignore"):
            for line in self.lines:
                if line.left is not None:
                    self.check_line(line)
        return {line.part for line in self.lines}

    def check_line(self, line):
        self.ticks, is_on, restarts = None, np.ones(len(self.t), bool), False
        for heading in line.under:
            if heading.template.startswith("while"):
                is_on, restarts = self(heading.args[1]) != 0, "afresh" in heading.template
            elif heading != LOOP:
                self.ticks = self.moments(heading)
        if isinstance(line.left, ex.Derivative):
            return self.check_rate(line, is_on, restarts)
        if isinstance(line.left, forms.After):
            before = np.take(self(line.right), self.ticks - 1, axis=-1)
            after = self(line.left.args[0])[..., self.ticks]
            return assert_allclose(after, before, atol=25 * STEP, err_msg=str(line.left))
        left, places = self(line.left), is_on.nonzero()[0] if self.ticks is None else self.ticks
        if isinstance(line.right, forms.Distribution):
            return self.check_draws(left[places], line.right)
        starts = [self(x.args[1])[..., 0] for x in line.notes if x.template.startswith("starting")]
        self.start = starts[0] if starts else 0.0
        right = self(line.right) + 0 * left
        for note in line.notes:
            if starts and not isinstance(line.right, forms.Described):
                right[..., places[0]] = self.start
            elif note.template.startswith("sticking"):
                is_stuck = abs(self(note.args[1].lhs)) < 1e-9
                right = np.where(is_stuck & (abs(left) <= self(note.args[2])), left, right)
        tolerance = 2e-4 if self.needs_the_grid(line.right) else 1e-7
        if line.right.has(forms.RateLimited):
            tolerance = STEP
        if any(heading.template.startswith("when") for heading in line.under):
            tolerance = 10 * STEP  # Such a moment is not on the grid.
        left, right = np.squeeze(left[..., places]), np.squeeze(right[..., places])
        return assert_allclose(left, right, atol=tolerance, err_msg=str(line.left))

    def needs_the_grid(self, expr):
        named = expr.free_symbols & self.named.keys()
        inner = [self.named[s].right for s in named if s.name not in self.recorded]
        has_past = expr.has(forms.At, forms.Transfer, forms.Described)
        return has_past or any(map(self.needs_the_grid, inner))

    def check_rate(self, line, is_on, restarts):
        """Each step of the grid, by the trapezoidal rule. At a jump, any rate between will do."""
        state, rate = self(line.left.args[0]), self(line.right) * is_on
        ends = np.broadcast_arrays(rate[..., :-1], rate[..., 1:], state[..., 1:])[:2]
        low, high = (state[..., :-1] + STEP * pick(*ends) for pick in (np.minimum, np.maximum))
        for switch in line.right.atoms(sp.sign):
            # While a state slides along a switch, its sign is anywhere between -1 and 1.
            is_sliding = abs(self(switch.args[0])) < 1e-9
            sides = [self(line.right.xreplace({switch: sp.S(side)})) for side in (-1, 1)]
            reach = [
                state[..., :-1] + STEP * pick(*sides)[:-1] for pick in (np.minimum, np.maximum)
            ]
            low, high = np.where(is_sliding[:-1] | is_sliding[1:], reach, (low, high))
        for note in line.notes:
            if isinstance(note, forms.Within):
                low, high = (np.clip(x, *(self(a)[1:] for a in note.args[1:])) for x in (low, high))
        slack = 2e-3 * STEP
        is_right = (low - slack <= state[..., 1:]) & (state[..., 1:] <= high + slack)
        for other in self.lines:
            if other.left == forms.After(line.left.args[0]):
                is_right[..., self.moments(other.under[-1]) - 1] = True
        if restarts:
            start = self.by_name(self.initial, line.left.args[0].name)
            is_right = np.where(is_on[1:], is_right, state[1:] == start)
        assert is_right.all(), line.left

    def check_draws(self, draws, law):
        a, b = (self(arg)[0] for arg in law.args)
        mean, variance = (
            (a, b) if isinstance(law, forms.Normal) else ((a + b) / 2, (b - a) ** 2 / 12)
        )
        assert abs(draws.mean() - mean) < 4 * np.sqrt(variance / len(draws))
        assert abs(np.log(draws.var() / variance)) < 4 * np.sqrt(2 / len(draws))

"""Fitting, against SciPy's least squares over its own solvers."""

import functools
import math

import numpy as np
import sympy as sp
from scipy.integrate import odeint, solve_ivp
from scipy.optimize import least_squares

import symsim as ss
from benchmarks.measure import at_accuracy, fastest, show
from symsim import blocks

NAMES = ("damping", "stiffness", "hardening", "push")
TRUE, START = np.array([0.3, 1.0, 0.5, 0.8]), np.array([0.4, 0.8, 0.3, 1.0])
TIMES = np.linspace(0, 20, 201)
ALLOWED = 1e-4  # From the exact least squares: a hundredth of the smallest standard error.
ENOUGH = 1e-4  # The peers stop as early as that accuracy lets them.
TOLERANCES = 10.0 ** -np.arange(3, 12.1, 0.5)


def _rates(lib, t, x, p):
    return [x[1], p[3] * lib.cos(0.7 * t) - p[0] * x[1] - p[1] * x[0] - p[2] * x[0] ** 3]


def _with_sensitivities(t, z, p):
    """As an expert would write them by hand, in plain floats."""
    x, v, *slopes = z.tolist()
    spring, forced = -p[1] - 3 * p[2] * x * x, (-v, -x, -(x**3), math.cos(0.7 * t))
    bends = [spring * slopes[j] - p[0] * slopes[4 + j] + forced[j] for j in range(4)]
    return [*_rates(math, t, (x, v), p), *slopes[4:], *bends]


def _solve(rates, start, p, method, tolerance):
    options = {"rtol": tolerance, "atol": tolerance, "args": (p.tolist(),)}
    if method == "odeint":
        return odeint(rates, start, TIMES, tfirst=True, **options).T
    return solve_ivp(rates, (0, TIMES[-1]), start, method, TIMES, **options).y


def _position(p, method, tolerance):
    return _solve(lambda t, x, p: _rates(math, t, x.tolist(), p), [1, 0], p, method, tolerance)[0]


def _by_differences(data, method, tolerance, step):
    def residuals(p):
        return _position(p, method, tolerance) - data

    return [least_squares(residuals, START, diff_step=step, ftol=ENOUGH).x]


def _by_hand(data, method, tolerance, ftol=ENOUGH, **options):
    @functools.lru_cache(maxsize=1)
    def solution(*p):
        return _solve(_with_sensitivities, [1] + [0] * 9, np.array(p), method, tolerance)

    def jacobian(p):
        return solution(*p)[2:6].T

    return [
        least_squares(lambda p: solution(*p)[0] - data, START, jacobian, ftol=ftol, **options).x
    ]


def _model():
    m = ss.Model("Duffing oscillator")
    p = [m.param(name, value) for name, value in zip(NAMES, START, strict=True)]
    x = [m.add("x", blocks.Integrator(1)), m.add("v", blocks.Integrator())]
    for rate, state in zip(_rates(sp, ss.t, x, p), x, strict=True):
        m.connect(rate, state)
    return m


def four_parameter_fit():
    noise = np.random.default_rng(0).normal(0, 0.02, len(TIMES))
    data, m = _position(TRUE, "DOP853", 1e-13) + noise, _model()
    exact = np.array(_by_hand(data, "DOP853", 1e-13, ftol=1e-15, xtol=1e-15, gtol=1e-15))

    def fit(tolerance):
        found = ss.analysis.fit(m, NAMES, {"x": data}, times=TIMES, rtol=tolerance, atol=tolerance)
        return [list(found.params.values())]

    def peer(name, solves, *methods):
        calls = [(k, functools.partial(solve, data, k)) for k in methods for solve in solves]
        return fastest(at_accuracy(name.format(k), f, exact, ALLOWED, TOLERANCES) for k, f in calls)

    differences = [functools.partial(_by_differences, step=step) for step in (None, 1e-5)]
    methods = "RK45", "DOP853", "LSODA"
    show(
        "Fit of four parameters to 201 noisy values, with standard errors: Duffing oscillator",
        at_accuracy("symsim", fit, exact, ALLOWED, TOLERANCES),
        [
            peer("least_squares, solve_ivp {}", differences, *methods),
            peer("the same, {}, Jacobian by hand", [_by_hand], *methods),
            peer("least_squares, {}", differences, "odeint"),
            peer("the same, {}, Jacobian by hand", [_by_hand], "odeint"),
        ],
    )

"""One run of a stiff model, against SUNDIALS' CVODES and LSODA, both with compiled equations."""

import contextlib
import functools
import operator
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import splu

import symsim as ss
from benchmarks.measure import as_in_work, at_accuracy, installed, show
from codegen.native.module import import_source

ALLOWED = 1e-6  # In any state, at any of the times.
TOLERANCES = 10.0 ** -np.arange(5, 12.1, 0.25)
COMPILER = ["cc", "-O3", "-march=native", "-shared", "-fPIC"]
LINEAR_SOLVERS = {
    "dense LU": {"linear_solver": "lapacklu"},
    "sparse LU": {"linear_solver": "csparse"},
    "GMRES": {"newton_scheme": "gmres", "use_preconditioner": False},
}


class Vectors(NamedTuple):
    join: Callable
    total: Callable
    take: Callable


class Problem(NamedTuple):
    name: str
    rates: Callable  # Of a vector of states, and the `Vectors` of its library.
    start: np.ndarray
    times: np.ndarray
    scale: np.ndarray | float = 1.0  # Of each state, for its error.


def brusselator(name, cells=20, diffusion=1.0, is_periodic=False, has_controller=False):
    """Two species that react and diffuse on the unit square, as in Hairer, Nørsett and Wanner."""
    count, number = cells * cells, np.arange(cells * cells).reshape(cells, cells)
    padded = np.pad(number, 1, "wrap" if is_periodic else "reflect")
    shifts = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    neighbours, gain = [each.ravel() for each in shifts], diffusion * (cells - 1) ** 2

    def rates(x, vectors):
        def spreading(first):
            around = (vectors.take(x, (first + each).tolist()) for each in neighbours)
            return gain * (sum(around) - 4 * x[first : first + count])

        u, v = x[:count], x[count : 2 * count]
        feed, reaction = 1 + x[2 * count] if has_controller else 1, u * u * v
        fields = [feed + reaction - 4.4 * u + spreading(0), 3.4 * u - reaction + spreading(count)]
        return vectors.join(
            [*fields, *([0.1 * (1 - vectors.total(u) / count)] if has_controller else [])]
        )

    across, up = (each.ravel() for each in np.meshgrid(*[np.linspace(0, 1, cells)] * 2))
    start = np.concatenate([0.5 + up, 1 + 5 * across, np.zeros(int(has_controller))])
    return Problem(name, rates, start, np.linspace(0, 11.5, 11)[1:])


GRIDS = [
    brusselator("plain"),
    brusselator("periodic", is_periodic=True),
    brusselator("ten times as stiff", diffusion=10.0),
    brusselator("with a controller on its mean", has_controller=True),
]


def _van_der_pol(y, vectors):
    return vectors.join([y[1], 1000 * (1 - y[0] * y[0]) * y[1] - y[0]])


def _hires(y, vectors):
    binding = 280 * y[5] * y[7]
    return vectors.join(
        [
            -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
            1.71 * y[0] - 8.75 * y[1],
            -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
            8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
            -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
            -binding + 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6],
            binding - 1.81 * y[6],
            -binding + 1.81 * y[6],
        ]
    )


# The published values of the Test Set for IVP Solvers. Errors are relative to them.
VAN_DER_POL_END = np.array([1.706167732170469, -8.928097010248125e-4])
HIRES_END = 1e-3 * np.array(
    [
        *(0.7371312573325668, 0.1442485726316185, 0.05888729740967575, 1.175651343283149),
        *(2.386356198831331, 6.238968252742796, 2.849998395185769, 2.850001604814231),
    ]
)
SMALL = [
    Problem("Van der Pol", _van_der_pol, np.array([2.0, 0]), np.array([2e3]), VAN_DER_POL_END),
    Problem("HIRES", _hires, np.array([1, *[0] * 6, 0.0057]), np.array([321.8122]), HIRES_END),
]


def model(problem):
    m = ss.Model("stiff")
    x = m.add("x", ss.blocks.Integrator(problem.start))
    vectors = Vectors(np.hstack, np.sum, lambda x, indices: np.hstack([x[i] for i in indices]))
    m.connect(problem.rates(x, vectors), x)
    return m


def _atol(problem, tolerance):
    return tolerance * np.abs(problem.scale).min()


def _symsim(problem, solver):
    sim = model(problem).compile(solver)

    def solve(tolerance):
        options = {"rtol": tolerance, "atol": _atol(problem, tolerance), "progress": False}
        return sim.run(problem.times[-1], times=problem.times, record=["x"], **options)["x"]

    return solve


def _equations(problem, kind, order):
    """With the states in this order."""
    import casadi

    x, vectors = kind.sym("x", len(order)), Vectors(casadi.vcat, casadi.sum1, operator.getitem)
    return {"x": x, "ode": problem.rates(x[np.argsort(order).tolist()], vectors)[order.tolist()]}


def _sparse_order(problem):
    """CasADi's sparse LU takes the states as they come, so it gets them by minimum degree."""
    import casadi

    equations = _equations(problem, casadi.SX, np.arange(len(problem.start)))
    links = casadi.DM.ones(casadi.jacobian_sparsity(equations["ode"], equations["x"])).sparse()
    dominant = links + links.T + 4 * links.shape[0] * sparse.eye(links.shape[0])
    return np.argsort(splu(dominant.tocsc(), "MMD_AT_PLUS_A").perm_c)


def _cvodes(problem, linear_solver, folder):
    """The rates and their tangent are compiled as C, with loops if there are many."""
    import casadi

    size = len(problem.start)
    order = _sparse_order(problem) if linear_solver == "sparse LU" else np.arange(size)
    options = {"max_num_steps": 10**6, "disable_internal_warnings": True}

    def build(kind, **more):
        equations, settings = _equations(problem, kind, order), LINEAR_SOLVERS[linear_solver]
        return casadi.integrator(
            "stiff", "cvodes", equations, 0.0, problem.times, options | settings | more
        )

    draft, code = build(casadi.MX if size > 20 else casadi.SX), casadi.CodeGenerator("equations.c")
    # A large Jacobian is seldom needed, and is quickest as CasADi's own straight code.
    wanted = ["daeF", "jtimesF", *(["jacF"] if size <= 20 else [])]
    names = [name for name in wanted if draft.has_function(name)]
    for name in names:
        code.add(draft.get_function(name))
    source, library = code.generate(folder + os.sep), tempfile.mkstemp(".so", dir=folder)[1]
    subprocess.run([*COMPILER, source, "-o", library], check=True)
    compiled = {name: casadi.external(name, library) for name in names}

    @functools.cache
    def integrator(tolerance):
        function = build(
            casadi.SX, reltol=tolerance, abstol=_atol(problem, tolerance), cache=compiled
        )
        buffer, call = function.buffer()
        start, states = problem.start[order], np.zeros((len(problem.times), size))
        buffer.set_arg(0, memoryview(start))
        buffer.set_res(0, memoryview(states))
        return function, buffer, start, call, states

    def solve(tolerance):
        *_, call, states = integrator(tolerance)
        call()
        return states[:, np.argsort(order)]

    return solve


def _lsoda(problem):
    import numba
    import numbalsoda

    # As source, so that numba sees plain arithmetic on the elements.
    symbols = sympy.IndexedBase("y")
    rates = problem.rates([symbols[i] for i in range(len(problem.start))], Vectors(list, sum, None))
    lines = [f"    out[{i}] = {rate}" for i, rate in enumerate(rates)]
    module = import_source("\n".join(["def rates(t, y, out, data):", *lines]))
    function = numba.cfunc(numbalsoda.lsoda_sig, fastmath=True)(module.rates)
    times = np.append(0.0, problem.times)

    def solve(tolerance):
        tolerances = {"rtol": tolerance, "atol": _atol(problem, tolerance), "mxstep": 10**6}
        return numbalsoda.lsoda(function.address, problem.start, times, **tolerances)[0][1:]

    return solve


def _timing(name, solve, problem, exact):
    def scaled(tolerance):
        # CVODES gives up at some tolerances.
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(RuntimeError):
            return [solve(tolerance) / problem.scale]
        return np.inf

    return at_accuracy(name, scaled, np.array([exact / problem.scale]), ALLOWED, TOLERANCES)


def _cvodes_timings(problem, exact, names):
    with tempfile.TemporaryDirectory() as folder:
        solvers = {name: _cvodes(problem, name, folder) for name in names}
        return [_timing(f"CVODES, {name}", f, problem, exact) for name, f in solvers.items()]


def _ours(problem, exact, solvers):
    return [_timing(f"symsim, {s}", _symsim(problem, s), problem, exact) for s in solvers]


def _by_radau(problem):
    import casadi

    x, rates = _equations(problem, casadi.SX, np.arange(len(problem.start))).values()
    function, slopes = (casadi.Function("f", [x], [y]) for y in (rates, casadi.jacobian(rates, x)))
    return solve_ivp(
        lambda t, x: function(x).full().ravel(),
        (0, problem.times[-1]),
        problem.start,
        "Radau",
        problem.times,
        jac=lambda t, x: slopes(x).sparse(),
        rtol=1e-10,
        atol=1e-10,
    ).y.T


def grids():
    for problem in GRIDS if installed("casadi") else ():
        exact = _by_radau(problem)
        ours, *others = _ours(problem, exact, ["auto", "bdf", "rodas5p", "dopri5"])
        # Its dense LU takes seconds, so one grid is enough to show that.
        names = [name for name in LINEAR_SOLVERS if name != "dense LU" or problem is GRIDS[0]]
        peers = _cvodes_timings(problem, exact, names)
        show(f"Brusselator on 20 by 20 cells, {problem.name}", ours, [*others, *peers])


def small():
    for problem in SMALL:
        exact = problem.scale[None]
        with as_in_work(is_long=False):
            ours, *others = _ours(problem, exact, ["auto", "bdf", "rodas5p"])
        with as_in_work(is_long=True):
            others.append(_ours(problem, exact, ["auto"])[0]._replace(name="symsim, specialised"))
        if installed("casadi"):
            others += _cvodes_timings(problem, exact, ["dense LU", "sparse LU"])
        if installed("numbalsoda"):
            others.append(_timing("numbalsoda", _lsoda(problem), problem, exact))
        show(f"{problem.name}, from the Test Set for IVP Solvers", ours, others)


def _first_and_second_run(cells):
    started, problem = time.perf_counter(), brusselator("", cells)
    solve = _symsim(problem, "auto")
    solve(1e-7)
    first = time.perf_counter()
    solve(1e-7)
    seconds = first - started, time.perf_counter() - first
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"  {cells} by {cells}: {seconds[0]:6.2f} s, then {seconds[1]:6.3f} s a run, {peak:.2f} GB"
    )


def large_grid():
    print("\nThe Brusselator from its building to its first result, in a new process", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        # The first only has the engine compiled. The shell keeps this process's peak memory out.
        for cells in (19, 20, 64):
            command = f'"{sys.executable}" -m benchmarks.stiff {cells}; true'
            printed = subprocess.DEVNULL if cells == 19 else None
            settings = os.environ | {"SYMSIM_CACHE": cache}
            subprocess.run(command, shell=True, check=True, env=settings, stdout=printed)


if __name__ == "__main__":
    _first_and_second_run(int(sys.argv[1]))

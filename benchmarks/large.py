"""One run of a large model, against compiled DOP853 codes and the first release."""

import math
import time
import warnings

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import symsim as ss
from benchmarks import released
from benchmarks.measure import at_accuracy, fastest, installed, one_core, show

COUNT, DAMPING, COUPLING, FREQUENCY = 50, 0.5, 0.3, 0.7
DRIVES = np.linspace(0.3, 0.6, COUNT)
START = np.concatenate([np.linspace(-1, 1, COUNT), np.zeros(COUNT)])
TIMES = np.linspace(0, 1000, 11)
ALLOWED = (1e-5, 1e-8)  # In any state, at any of the times.


def _ring():
    m = ss.Model("pendulums")
    angle = m.add("angle", ss.blocks.Integrator(START[:COUNT]))
    speed = m.add("speed", ss.blocks.Integrator(START[COUNT:]))
    before = m.output("before", [angle[-1], angle[:-1]])
    neighbours = before + m.output("after", [angle[1:], angle[0]])
    torque = COUPLING * (neighbours - 2 * angle) + m.param("drives", DRIVES) * sp.sin(
        FREQUENCY * ss.t
    )
    m.connect(speed, angle)
    m.connect(torque - DAMPING * speed - sp.sin(angle), speed)
    return m


def _rates(t, x, out):
    """As an expert writes it for numba: no arrays are made, and the drive is computed once."""
    drive = math.sin(FREQUENCY * t)
    for i in range(COUNT):
        neighbours = x[i - 1 if i else COUNT - 1] + x[i + 1 if i < COUNT - 1 else 0]
        torque = COUPLING * (neighbours - 2 * x[i]) + DRIVES[i] * drive
        out[i] = x[COUNT + i]
        out[COUNT + i] = torque - DAMPING * x[COUNT + i] - math.sin(x[i])


def _compiled_rates():
    import numba

    return numba.njit(_rates, fastmath=True, inline="always")


def _exact():
    rates = _compiled_rates()

    def slope(t, x):
        rates(t, x, out := np.empty_like(x))
        return out

    solution = solve_ivp(slope, TIMES[[0, -1]], START, "DOP853", TIMES, rtol=3e-14, atol=1e-14)
    return solution.y.T[None]


def symsim_ring(solver, allowed, exact):
    sim = _ring().compile(solver)

    def solve(tolerance):
        options = {"rtol": tolerance, "atol": tolerance, "progress": False}
        with warnings.catch_warnings(action="ignore"):  # Of an atol as loose as the first tried.
            r = sim.run(TIMES[-1], times=TIMES, record=["angle", "speed"], **options)
        return np.hstack([r["angle"], r["speed"]])

    return at_accuracy(f"symsim, {solver}", solve, np.array(exact), allowed)


def _numbalsoda():
    import numba
    from numbalsoda import dop853, lsoda_sig

    rates = _compiled_rates()
    function = numba.cfunc(lsoda_sig, fastmath=True)(lambda t, x, out, _: rates(t, x, out))

    def solve(tolerance):
        return dop853(function.address, START, TIMES, np.zeros(1), tolerance, tolerance, 10**6)[0]

    return solve


def _cyrk():
    """Its C++ solver with a compiled callback, so that no Python runs in a step."""
    import numba
    from CyRK.nb.numba_solver import cyjit_sig, nbsolve2_ivp

    rates = _compiled_rates()
    function = numba.cfunc(cyjit_sig, fastmath=True)(lambda out, t, x, _: rates(t, x, out))

    def solve(tolerance):
        options = {"t_eval": TIMES, "rtol": tolerance, "atol": tolerance}
        result = nbsolve2_ivp(function.address, (0.0, TIMES[-1]), START, "DOP853", **options)
        states = result.y.T.copy()
        result.free()
        return states

    return solve


def pendulums():
    exact, makers = _exact(), {"numbalsoda": _numbalsoda, "CyRK": _cyrk}
    solvers = {f"{name}, DOP853": make() for name, make in makers.items() if installed(name)}
    for allowed in ALLOWED:
        ours = symsim_ring("auto", allowed, exact)
        peers = [at_accuracy(name, solve, exact, allowed) for name, solve in solvers.items()]
        others = [
            symsim_ring("dop853", allowed, exact),
            released.timing(symsim_ring, "auto", allowed, exact.tolist()),
        ]
        show(f"One run of {COUNT} coupled, driven pendulums, to {allowed:g}", ours, peers + others)
        if peers:
            print(f"  against the fastest peer: {fastest(peers).seconds / ours.seconds:.2f}")


def _dense_times(states):
    """The new constant in `tag` keeps the model out of the cache."""
    random = np.random.default_rng()
    a = random.normal(size=(states, states)) / math.sqrt(states) - 1.2 * np.eye(states)
    b, c, u = random.normal(size=(states, 2)), random.normal(size=(2, states)), random.random(2)
    start = time.perf_counter()
    m = ss.Model("dense")
    m.connect(u, y := m.add("y", ss.blocks.StateSpace(a, b, c)))
    m.output("tag", random.random() * ss.t)
    sim = m.compile()
    end = sim.run(10.0, every=0.1, progress=False)[y][-1]
    first = time.perf_counter()
    sim.run(10.0, every=0.1, progress=False)
    again = time.perf_counter() - first
    exact = c @ np.linalg.solve(a, (expm(10 * a) - np.eye(states)) @ b @ u)
    return first - start, again, np.abs(end - exact).max()


def dense_times(states):
    with one_core():
        _dense_times(30)  # Loads the engine.
        return _dense_times(states)


def dense():
    print("\nA dense StateSpace of 400 states")
    ours, before = dense_times(400), released.call(dense_times, 400)
    for name, now, then in zip(("to the first result", "a run"), ours, before, strict=False):
        print(f"  {name:20}{now:8.3f} s, {released.RELEASE} {then:8.3f} s, ratio {then / now:.1f}")
    print(f"  {'error':20}{ours[2]:8.0e},   {released.RELEASE} {before[2]:8.0e}")

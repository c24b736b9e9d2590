"""Events, friction and stiffness, against PathSim and SciPy."""

import functools

import numpy as np
import sympy as sp
from scipy.integrate import odeint, solve_ivp

import symsim as ss
from benchmarks.measure import at_accuracy, fastest, installed, show
from symsim import blocks

ALLOWED = 1e-6
RUNS = 1024
SAMPLE = slice(None, None, 256)


def _swept(sim, stop, name, values):
    def solve(tolerance):
        return sim.sweep(stop, grid={name: values}, rtol=tolerance, threads=1)["end"].values

    return solve


def bouncing_ball():
    """The time of the last impact before 3 s, from 1 m."""
    restitutions, fall = np.linspace(0.8, 0.95, RUNS), np.sqrt(2 / 9.81)
    impacts = fall * (2 * np.cumsum(restitutions[:, None] ** np.arange(50), axis=1) - 1)
    exact = np.where(impacts < 3, impacts, 0).max(axis=1)

    m = ss.Model("ball")
    height, speed = m.add("height", blocks.Integrator(1)), m.add("speed", blocks.Integrator())
    m.connect(speed, height)
    m.connect(-9.81, speed)
    bounce = m.when("bounce", ss.falls(height), {speed: -m.param("e", 0.8) * speed})
    m.metric("end", ss.final(bounce.time))
    ours = at_accuracy("symsim", _swept(m.compile(), 3.0, "e", restitutions), exact, ALLOWED)

    def one(method, tolerance, e):
        from pathsim import Simulation, solvers
        from pathsim.blocks import ODE
        from pathsim.events import ZeroCrossingDown

        ball = ODE(lambda x, u, t: np.array([x[1], -9.81]), np.array([1.0, 0]))

        def bounce(t):
            height, speed = ball.engine.get()
            ball.engine.set(np.array([abs(height), -e * speed]))

        event = ZeroCrossingDown(lambda t: ball.engine.get()[0], bounce, tolerance)
        Simulation([ball], [], [event], dt_max=0.2, Solver=getattr(solvers, method), log=False).run(
            3.0
        )
        return max(t for t in event if t < 3)

    peers = [
        at_accuracy(
            f"PathSim, {name}",
            lambda tol, name=name: [one(name, tol, e) for e in restitutions[SAMPLE]],
            exact[SAMPLE],
            ALLOWED,
        )
        for name in (("RKF21", "RKBS32", "RKCK54") if installed("pathsim") else ())
    ]
    show("Bouncing ball, in a sweep on one thread", ours, [fastest(peers)] if peers else [])


def stiction():
    """Where a mass on a spring comes to rest under dry friction, from x = 1, by t = 20."""
    frictions = np.linspace(0.1, 0.3, RUNS)
    swings = np.ceil((1 - frictions) / (2 * frictions))
    exact = (-1) ** swings * (1 - 2 * frictions * swings)

    m = ss.Model("stiction")
    x, v = m.add("x", blocks.Integrator(1)), m.add("v", blocks.Integrator())
    m.connect(v, x)
    m.connect(-x - m.param("friction", 0.15) * sp.sign(v), v)
    m.metric("end", ss.final(x))
    ours = at_accuracy("symsim", _swept(m.compile(), 20.0, "friction", frictions), exact, ALLOWED)

    def one(method, tolerance, friction):
        def turns(t, y, side):
            return y[1]

        t, position, turns.terminal = 0.0, 1.0, True
        while abs(position) > friction and t < 20:
            turns.direction = np.sign(position)
            swing = solve_ivp(
                lambda t, y, side: (y[1], side * friction - y[0]),
                (t, 20),
                (position, 0.0),
                method,
                events=turns,
                args=(turns.direction,),
                rtol=tolerance,
                atol=tolerance,
            )
            t, position = swing.t[-1], swing.y[0, -1]
        return position

    sample = slice(16, None, 32)
    peers = [
        at_accuracy(
            f"SciPy with events, {name}",
            lambda tol, name=name: [one(name, tol, each) for each in frictions[sample]],
            exact[sample],
            ALLOWED,
        )
        for name in ("RK45", "DOP853", "LSODA")
    ]
    show("Dry friction, in a sweep on one thread", ours, [fastest(peers)])


def van_der_pol():
    """From the Test Set for IVP Solvers: mu = 1000, to t = 2000."""
    exact = np.array([1.706167732170469])
    m = ss.Model("van der Pol")
    x, v = m.add("x", blocks.Integrator(2)), m.add("v", blocks.Integrator())
    m.connect(v, x)
    m.connect(m.param("mu", 1000) * (1 - x**2) * v - x, v)
    m.metric("end", ss.final(x))
    sim = m.compile()

    def rates(t, y):
        return [y[1], 1000 * (1 - y[0] ** 2) * y[1] - y[0]]

    def jacobian(t, y):
        return [[0, 1], [-2000 * y[0] * y[1] - 1, 1000 * (1 - y[0] ** 2)]]

    def scipy(method, tolerance):
        options = {"rtol": tolerance, "atol": tolerance}
        if method == "odeint":
            return odeint(
                rates, [2, 0], [0, 2000], Dfun=jacobian, tfirst=True, mxstep=10**6, **options
            )[-1, :1]
        return solve_ivp(rates, (0, 2000), [2, 0], method, jac=jacobian, **options).y[:1, -1]

    def single(tolerance):
        return sim.run(2000.0, times=[2000], rtol=tolerance, atol=tolerance)["x"]

    def swept(tolerance):
        return sim.sweep(2000.0, replicas=256, rtol=tolerance, atol=tolerance, threads=1)[
            "end"
        ].values

    peers = [
        at_accuracy(f"SciPy, {name}", functools.partial(scipy, name), exact, ALLOWED)
        for name in ("odeint", "LSODA", "Radau", "BDF")
    ]
    in_sweep = at_accuracy("symsim, in a sweep", swept, np.repeat(exact, 256), ALLOWED)
    show(
        "Stiff Van der Pol, default solver",
        at_accuracy("symsim, one run", single, exact, ALLOWED),
        [in_sweep, *peers],
    )

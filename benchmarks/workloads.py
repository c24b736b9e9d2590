"""Smooth sweeps. Each is one function of a maths module, so every tool gets the same equations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    name: str
    rates: Callable  # Of (maths, t, states, parameter).
    start: tuple
    stop: float
    values: np.ndarray


PENDULUM = Workload(
    "pendulum",
    lambda maths, t, x, c: [x[1], -maths.sin(x[0]) - c * x[1] + 0.5],
    (1.0, 0.0),
    10.0,
    np.linspace(0.1, 1, 4096),
)
LORENZ = Workload(
    "Lorenz",
    lambda maths, t, x, rho: [
        10 * (x[1] - x[0]),
        x[0] * (rho - x[2]) - x[1],
        x[0] * x[1] - 8 / 3 * x[2],
    ],
    (1.0, 0.0, 0.0),
    1.0,
    np.linspace(0, 28, 4096),
)
FORCED = Workload(
    "forced oscillator with tanh",
    lambda maths, t, x, c: [x[1], maths.cos(1.2 * t) - maths.tanh(x[0]) - c * x[1]],
    (1.0, 0.0),
    20.0,
    np.linspace(0.1, 1, 4096),
)
FEEDBACK = Workload(
    "first example",
    lambda maths, t, x, a: [maths.sin(t) + a * x[0]],
    (0.0,),
    20.0,
    np.linspace(-1, 0, 4096),
)


def model(workload):
    import sympy as sp

    import symsim as ss

    m = ss.Model(workload.name)
    states = [m.add(f"x{i}", ss.blocks.Integrator(x0)) for i, x0 in enumerate(workload.start)]
    rates = workload.rates(sp, ss.t, states, m.param("p", workload.values[0]))
    for i, (state, rate) in enumerate(zip(states, rates, strict=True)):
        m.connect(rate, state)
        m.metric(f"end{i}", ss.final(state))
    return m


def diffrax_solver(workload, method="Dopri8"):
    """A jitted, vmapped function of the parameter values and the tolerance."""
    import diffrax
    import jax
    import jax.numpy as jnp

    def one(value, tolerance):
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, x, p: jnp.stack(workload.rates(jnp, t, x, p))),
            getattr(diffrax, method)(),
            0.0,
            workload.stop,
            None,
            jnp.array(workload.start),
            value,
            stepsize_controller=diffrax.PIDController(tolerance, tolerance),
            adjoint=diffrax.ForwardMode(),
            max_steps=None,
            throw=False,
        ).ys[0]

    return jax.jit(jax.vmap(one, in_axes=(0, None)))

"""Small models that several test files use."""

import numpy as np
import sympy as sp

import symsim as ss
from symsim import blocks


def ode(rates, **initial):
    """A model with an integrator for each keyword. `rates` takes the model and their handles."""
    m = ss.Model("ode")
    states = [m.add(name, blocks.Integrator(x0=value)) for name, value in initial.items()]
    values = rates(m, *states)
    for state, rate in zip(states, values if len(states) > 1 else [values], strict=True):
        m.connect(rate, state)
    return m


def driven(block, source):
    m = ss.Model()
    m.connect(source, m.add("y", block))
    return m


def feedback():
    m = ss.Model("feedback")
    a = m.param("a", -0.1)
    f = m.add("f", blocks.Source(sp.sin(ss.t)))
    y = m.add("y", blocks.Integrator(x0=0.0))
    m.connect(f + a * y, y)
    m.metric("end", ss.final(y))
    m.metric("energy", ss.integral(y**2))
    return m


def feedback_solution(t, a):
    return (np.exp(a * t) - np.cos(t) - a * np.sin(t)) / (1 + a**2)


class Ball(ss.Block):
    gravity = ss.Parameter(9.81)
    push = ss.Input(default=0.0)
    height = ss.State(1.0)
    speed = ss.State(0.0)

    def equations(self):
        return {ss.der(self.height): self.speed, ss.der(self.speed): self.push - self.gravity}


def bouncing_ball(height=1.0, trigger=ss.falls):
    m = ss.Model("ball")
    e = m.param("e", 0.8)
    ball = m.add("ball", Ball(height=height))
    bounce = m.when("bounce", trigger(ball.height), {ball.speed: -e * ball.speed})
    m.metric("bounces", ss.final(bounce.count))
    m.metric("last", ss.final(bounce.time))
    m.metric("lowest", ss.minimum(ball.height))
    return m


def impact_times(count, e=0.8, height=1.0):
    fall = np.sqrt(2 * height / 9.81)
    return fall * (1 + 2 * np.cumsum([0, *e ** np.arange(1, count)]))


def lag():
    m = ss.Model("lag")
    tau, u = m.param("tau", 1.0), m.input("u")
    x = m.add("x", blocks.Integrator())
    m.connect((u - x) / tau, x)
    m.output("y", x)
    return m


def end(m, stop, name="x", solver="auto", **options):
    return m.compile(solver).run(stop, **options)[name][-1]

"""Models whose equations are shown in the tests, and typeset to be looked at."""

import numpy as np
import sympy as sp

import symsim as ss
from symsim import blocks


def mixed(period=0.02, lag=0.05):
    m = ss.Model("mixed")
    kp = m.param("kp", 2.0)
    ref = m.add("ref", blocks.Table([0, 1, 2], [0, 1, 0.5]))
    rl, w = m.add("rl", blocks.RateLimiter(2)), m.add("w", blocks.Integrator())
    pid = m.add("pid", blocks.DiscretePID(kp, 1.0, 0.1, lower=-2, upper=2, period=period))
    d = m.add("d", blocks.Delay(lag))
    table = m.add("map", blocks.Lookup([-2, 0, 1, 2], [-1.5, 0, 1.2, 1.6]))
    fr, tri = m.add("fr", blocks.Friction(0.1, 0.01)), m.add("tri", blocks.Triangle(0.1))
    a = [[0, 1, 0, 0], [-4, -0.4, 2, 0], [0, 0, 0, 1], [2, 0, -9, -0.6]]
    g = m.add("G", blocks.StateSpace(a, [[0], [1], [0], [0]], [[0, 0, 1, 0]]))
    for source, target in [(ref, rl), (rl - w, pid), (pid, d), (d, table), (w, fr), (w, g)]:
        m.connect(source, target)
    m.connect(table - fr + 0.01 * tri, w)
    return m


def tanks():
    """Johansson's quadruple tank, with a PI controller on each pump."""
    m = ss.Model("tanks")
    areas, g = [28, 32, 28, 32], 981
    a = [m.param(f"a{i}", size) for i, size in enumerate([0.071, 0.057, 0.071, 0.057], 1)]
    gamma = m.param("gamma1", 0.7), m.param("gamma2", 0.6)
    k_p, k_i = m.param("k_p", 3.0), m.param("k_i", 0.1)
    h = [m.add(f"h{i}", blocks.Integrator(5, lower=0, upper=20)) for i in range(1, 5)]
    v = [m.add(f"v{i}", blocks.PID(k_p, k_i, lower=0, upper=10, tracking=5)) for i in (1, 2)]
    out = [a[i] * sp.sqrt(2 * g * h[i]) for i in range(4)]
    for i in (0, 1):
        m.connect(m.param(f"h_ref{i + 1}", 12.5) - h[i], v[i])
        m.connect((out[i + 2] - out[i] + 3.33 * gamma[i] * v[i]) / areas[i], h[i])
        m.connect((3.33 * (1 - gamma[1 - i]) * v[1 - i] - out[i + 2]) / areas[i + 2], h[i + 2])
    return m


def car():
    m = ss.Model("car")
    ahead, h, tau = m.input("ahead"), m.param("h", 1.2), m.param("tau", 0.3)
    x, v = m.add("x", blocks.Integrator()), m.add("v", blocks.Integrator(lower=0))
    seen, u = m.add("seen", blocks.Delay(0.1)), m.add("u", blocks.Saturation(-6, 2.5))
    a = m.add("a", blocks.TransferFunction([1], [tau, 1]))
    m.connect(ahead, seen)
    m.connect(0.4 * m.output("e", seen - x - h * v), u)
    m.connect(u, a)
    m.connect(a - 0.0004 * v**2, v)
    m.connect(v, x)
    return m


def platoon(count=8):
    m = ss.Model("platoon")
    h, ahead = m.param("h", 1.2), m.add("leader", blocks.Ramp(20))
    for i in range(1, count + 1):
        follower = m.add(f"car{i}", car(), params={"h": h})
        m.connect(ahead, follower.ahead)
        ahead = follower.x
    return m


def library_blocks(gain):
    """Each library block by the name it is added under, some of them in several ways."""
    return {
        "backlash": blocks.Backlash(0.4),
        "battery": blocks.Battery(0.2, capacity=0.3),
        "butter": blocks.Butterworth(3, 2.0),
        "butter_z": blocks.Butterworth(2, [1, 2], "bandpass", period=0.125),
        "chirp": blocks.Chirp(0.1, 1, 2, amplitude=2),
        "compare": blocks.Compare("<"),
        "constant": blocks.Constant([1, 2]),
        "counter": blocks.Counter(0.25, modulus=3),
        "dead": blocks.DeadZone(-0.2, 0.35),
        "delay": blocks.Delay(0.25),
        "delay_varying": blocks.Delay(0.3 + 0.1 * sp.sin(ss.t), history=ss.t),
        "derivative": blocks.Derivative(0.3),
        "derivative_started": blocks.Derivative(0.3, u0=1),
        "sum_z": blocks.DiscreteIntegrator(0.125, 0.1, -0.2, 0.4, method="trapezoidal"),
        "pid_z": blocks.DiscretePID(gain, 2, 0.1, lower=-1, upper=1, period=0.125),
        "pid_z_clamp": blocks.DiscretePID(1, 2, upper=1, period=0.125, antiwindup="clamp"),
        "space_z": blocks.DiscreteStateSpace(np.diag([0.5, 0.2]), [1, 2], [1, -1], 0.5, 0.125),
        "tf_z": blocks.DiscreteTransferFunction([1, 0.3], [2, -0.5, 0.1], 0.25, offset=0.125),
        "fir": blocks.FIR([0.5, 0.3, 0.2], 0.125),
        "friction": blocks.Friction(0.3, 0.1, static=0.4),
        "friction_band": blocks.Friction(0.3, band=0.5),
        "function": blocks.Function(lambda u: sp.exp(-abs(u)) / (1 + u**2)),
        "gain": blocks.Gain(gain),
        "gain_matrix": blocks.Gain([[1], [2]]),
        "integrator": blocks.Integrator(0.1, lower=-0.1, upper=0.35),
        "integrator_reset": blocks.Integrator(0.1, reset="falls"),
        "join": blocks.Join(),
        "lead": blocks.LeadLag(0.5, 0.2, gain=2),
        "logic": blocks.Logic("nand"),
        "lookup": blocks.Lookup([-0.5, 0, 0.5, 0.5], [1, -0.2, 0.6, 0.9]),
        "lookup_tuned": blocks.Lookup([-0.5, 0.6], [0, gain]),
        "surface": blocks.Lookup2D([-1, 0, 1], [0, 2], [[0, 2], [10, 12], [3, -1]]),
        "greatest": blocks.Max(),
        "least": blocks.Min(),
        "pid": blocks.PID(gain, 2, 0.1, lower=-1, upper=1),
        "pid_clamp": blocks.PID(1, 2, lower=-0.8, upper=0.8, antiwindup="clamp"),
        "pid_plain": blocks.PID(2),
        "product": blocks.Product("*/"),
        "pulse": blocks.Pulse(0.3, 0.2, 2, period=0.7),
        "pulse_once": blocks.Pulse(0.3, 0.6),
        "quantiser": blocks.Quantiser(0.3),
        "ramp": blocks.Ramp(2, at=0.5),
        "normal": blocks.RandomNormal(0.125, 5, 0.1),
        "uniform": blocks.RandomUniform(0.125, 2, 4),
        "rate": blocks.RateLimiter(1, 2),
        "relay": blocks.Relay(0.5, -0.5, 2, -1),
        "hold": blocks.SampleHold(0.25),
        "saturation": blocks.Saturation(-0.3, 0.4),
        "sine": blocks.Sine(2, 0.4, 0.3, 1),
        "source": blocks.Source(ss.t**2),
        "split": blocks.Split([1, 2]),
        "square": blocks.Square(0.9, 2, 0.3),
        "space": blocks.StateSpace([[0, 1], [-2, -gain]], [[0], [1]], np.eye(2), x0=[1, 0]),
        "step": blocks.Step(0.7, 3, initial=1),
        "sum": blocks.Sum("+-"),
        "switch": blocks.Switch(0.2),
        "table": blocks.Table([0, 0.6, 1.3], [[0, 1], [2, 3], [1, 0]]),
        "table_held": blocks.Table([0.2, 0.6, 1.3], [1, 2, 0.5], hold=True),
        "tf": blocks.TransferFunction([1, 2], [1, 3, 2.5]),
        "tf_started": blocks.TransferFunction([1], [1, 3, 2], y0=1),
        "triangle": blocks.Triangle(0.9, 2),
        "unit": blocks.UnitDelay(0.25, x0=1),
        "white": blocks.WhiteNoise(0.04, 0.125),
        "zpk": blocks.ZeroPoleGain([-3], [-1 + 2j, -1 - 2j, -gain], 6),
        "zpk_z": blocks.ZeroPoleGain([0.2], [0.5, 0.5], 2, period=0.125),
    }


def library():
    m = ss.Model("library")
    a = m.output("a", sp.sin(4 * ss.t + 0.2))
    b = m.output("b", 0.6 + 0.5 * sp.cos(3 * ss.t))
    sources = {"u": a, "u1": a, "u2": b, "control": a, "reset": a, "drain": a}
    special = {"split": {"u": [a, b, 1]}, "logic": {"u1": a > 0, "u2": b > 0.5}}
    for name, block in library_blocks(m.param("K", 1.5)).items():
        handle = m.add(name, block)
        for port, source in (sources | special.get(name, {})).items():
            if port in dir(handle):
                m.connect(source, handle[port])
    return m


def moving():
    """Arguments that are signals, and a state that slides."""
    m = ss.Model("moving")
    a, b = m.output("a", 1 + sp.sin(9 * ss.t)), m.output("b", 1.5 + sp.cos(5 * ss.t) / 2)
    driven = {
        "d": blocks.Delay(b / 10, history=a),
        "dead": blocks.DeadZone(-b, b),
        "play": blocks.Backlash(0.4, y0=b - 1),
        "rate": blocks.RateLimiter(1, y0=b),
        "relay": blocks.Relay(b, b / 2),
        "sum": blocks.DiscreteIntegrator(0.125, x0=b / 2, upper=b),
        "tf": blocks.TransferFunction([1], [1, 2], y0=b),
        "unit": blocks.UnitDelay(0.125, x0=b),
    }
    for name, block in driven.items():
        m.connect(a, m.add(name, block))
    m.connect(9 * a, m.add("x", blocks.Integrator(b / 2, lower=-b, upper=a + b)))
    slider = m.add("slider", blocks.Integrator())
    m.connect(a - 1.5 * sp.sign(slider), slider)
    return m


class Ball(ss.Block):
    g = ss.Parameter(9.81)
    height = ss.State(1.0)
    speed = ss.State()

    def equations(self):
        return {ss.der(self.height): self.speed, ss.der(self.speed): -self.g}


def conditional():
    """Events, enabled and triggered subsystems, a loop, and operations on vectors."""
    m = ss.Model("conditional")
    k, ball = m.param("k", 0.8), m.add("ball", Ball())
    bounce = m.when("bounce", ss.falls(ball.height), {ball.speed: -k * ball.speed})
    m.when("over", ss.rises(bounce.count > 5), stop=True)
    inner = ss.Model("inner")
    x = inner.add("x", blocks.Integrator())
    inner.connect(inner.input("u") - x, x)
    inner.output("y", 2 * x)
    m.connect(ball.height, m.add("lag", inner, enable=ball.speed < 0, reset=True))
    m.connect(ball.height, m.add("area", blocks.Integrator(), enable=ball.height - 0.3))
    summing = ss.Model("summing")
    last = summing.add("last", blocks.UnitDelay(None))
    summing.connect(summing.output("total", last + summing.input("u")), last)
    m.connect(ball.speed, m.add("tally", summing, trigger=ss.falls(ball.height - 0.5)))
    speed, rub = m.add("speed", blocks.Integrator()), m.add("rub", blocks.Friction(1, static=1.5))
    m.connect(2 * sp.sin(5 * ss.t) - rub, speed)
    m.connect(speed, rub)
    root = m.add("root", blocks.Gain(0.5))
    m.connect(ball.height - root**3, root)
    m.guess(root, 1)
    omega = m.add("omega", blocks.Integrator([1, 0.2, -0.5]))
    inertia = m.param("J", np.diag([1.0, 2.0, 3.0]))
    m.connect(np.linalg.solve(inertia, -np.cross(omega, inertia @ omega)), omega)
    m.output("energy", omega @ (inertia @ omega) / 2)
    m.output("size", np.linalg.norm(omega[1:] * omega[:2]) + np.clip(omega[0], -0.9, 0.9))
    return m

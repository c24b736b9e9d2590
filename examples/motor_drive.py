"""Field-oriented control of a permanent-magnet motor, and the margins of the code that does it."""

import math

import matplotlib.pyplot as plt
import sympy as sp

import symsim as ss
from symsim import analysis, blocks

R, LD, LQ, FLUX, POLE_PAIRS = 0.5, 0.8e-3, 1.2e-3, 0.02, 4
INERTIA, FRICTION, LOAD = 2e-4, 1e-4, 0.1
MOST_VOLTS, MOST_AMPERES = 24.0, 8.0
FAST, SLOW = 1e-4, 1e-3
BANDWIDTH, SPEED_KP, SPEED_KI = 2500.0, 0.25, 8.0

m = ss.Model("motor drive")
wanted = m.param("wanted", 150.0)
# These are 1 in the real drive. Raising one to its loop's gain margin makes the drive unstable.
gain_d, gain_q, gain_speed = (m.param(f"gain_{name}", 1.0) for name in ("d", "q", "speed"))

cpu = m.add("cpu", ss.Kernel())
v_d, v_q, i_ref = cpu.output("v_d"), cpu.output("v_q"), cpu.output("i_ref")

# The motor in its rotor's frame. The inverter is averaged over a PWM period.
i_d, i_q, speed, angle = (m.add(n, blocks.Integrator()) for n in ("i_d", "i_q", "speed", "angle"))
omega, theta = POLE_PAIRS * speed, POLE_PAIRS * angle
torque = 1.5 * POLE_PAIRS * (FLUX + (LD - LQ) * i_d) * i_q
m.connect((gain_d * v_d - R * i_d + omega * LQ * i_q) / LD, i_d)
m.connect((gain_q * v_q - R * i_q - omega * (LD * i_d + FLUX)) / LQ, i_q)
m.connect((torque - FRICTION * speed - LOAD) / INERTIA, speed)
m.connect(speed, angle)

# What the computer can measure: two phase currents, and an encoder of 17 bits.
i_a = m.output("i_a", i_d * sp.cos(theta) - i_q * sp.sin(theta))
third = theta - 2 * sp.pi / 3
i_b = m.output("i_b", i_d * sp.cos(third) - i_q * sp.sin(third))
encoder = m.add("encoder", blocks.Quantiser(2 * math.pi / 2**17))
m.connect(angle, encoder)


def pi_step(error, total, kp, ki_h, limit):
    """The limited command, and the new integral, which stands still at the limit."""
    free = kp * error + total
    command = min(max(free, -limit), limit)
    return command, total + ki_h * error if command == free else total


@cpu.handler(state={"sum_d": 0.0, "sum_q": 0.0, "next_d": 0.0, "next_q": 0.0})
def current(rt, s):
    # The PWM unit takes over what the interrupt before has worked out.
    rt.write(v_d, s.next_d)
    rt.write(v_q, s.next_q)
    alpha = rt.read(i_a)
    beta = (alpha + 2 * rt.read(i_b)) / math.sqrt(3)
    rotor = POLE_PAIRS * rt.read(encoder)
    d = alpha * math.cos(rotor) + beta * math.sin(rotor)
    q = beta * math.cos(rotor) - alpha * math.sin(rotor)
    error_q, ki_h = gain_speed * rt.read(i_ref) - q, BANDWIDTH * R * FAST
    s.next_d, s.sum_d = pi_step(-d, s.sum_d, BANDWIDTH * LD, ki_h, MOST_VOLTS)
    s.next_q, s.sum_q = pi_step(error_q, s.sum_q, BANDWIDTH * LQ, ki_h, MOST_VOLTS)
    yield rt.execute(30e-6)


cpu.timer("pwm", current, at=0.0, period=FAST)


@cpu.task(period=SLOW, state={"last": 0.0, "total": 0.0})
def regulate(rt, s):
    position = rt.read(encoder)
    error = wanted - (position - s.last) / SLOW
    s.last = position
    command, s.total = pi_step(error, s.total, SPEED_KP, SPEED_KI * SLOW, MOST_AMPERES)
    yield rt.execute(150e-6)  # The handler interrupts this twice.
    rt.write(i_ref, command)


if __name__ == "__main__":
    turning = analysis.equilibrium(m, drifting=[angle])
    print(f"At {turning[speed]:.0f} rad/s the motor draws {turning[i_q]:.3f} A.")
    for signal in (v_d, v_q, i_ref):
        margins = analysis.loop_gain(m, signal, at=turning).margins
        print(f"{signal}: gain margin {margins.gain:.2f}, phase margin {margins.phase:.1f} degrees")

    sim = m.compile()
    layout = [["speed", "schedule"], ["currents", "schedule"]]
    figure, axes = plt.subplot_mosaic(layout, figsize=(11, 5), layout="constrained")
    result = sim.run(0.1, every=FAST / 4, record=[speed, i_d, i_q, i_ref])
    result.plot(speed, ax=axes["speed"])
    result.plot(i_ref, i_q, i_d, ax=axes["currents"])
    sim.run(1.5 * SLOW).plot_schedule(ax=axes["schedule"])
    figure.savefig("motor_drive.png")
    print("The picture is in motor_drive.png.")

"""A positioning axis that hunts: stiction holds it short of its target, the integral tears it free,
and it sticks again on the other side."""

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp

import symsim as ss
from symsim import blocks

m = ss.Model("hunting axis")
position, speed = m.add("position", blocks.Integrator()), m.add("speed", blocks.Integrator())
friction = m.add("friction", blocks.Friction(1.0, viscous=0.4, static=m.param("static", 1.5)))
pi = m.add("pi", blocks.PID(kp=3, ki=4, lower=-5, upper=5, antiwindup="clamp"))
m.connect(1 - position, pi)
m.connect(speed, friction)
m.connect(speed, position)
m.connect(m.output("force", pi - 6 * speed) - friction, speed)
m.metric("late error", ss.maximum(sp.Piecewise((abs(1 - position), ss.t > 200), (0, True))))

sim = m.compile()
r = sim.run(60.0, every=0.01)
stuck = r.sliding["friction"]
print(f"It is stuck for {np.diff(stuck).sum():.1f} of 60 s, in {len(stuck)} spells.")
study = sim.sweep(400.0, grid={"static": np.linspace(1, 2, 101)})

figure, axes = plt.subplot_mosaic(
    "ac;bc", figsize=(10, 4.5), width_ratios=(2, 1), layout="constrained"
)
r.plot("position", ax=axes["a"])
r.plot("force", "friction", ax=axes["b"])
for start, end in stuck:
    axes["a"].axvspan(start, end, color="0.9", zorder=0)
axes["a"].set_title("Grey while it sticks")
axes["b"].set(title="", ylabel="force")
study["late error"].plot(ax=axes["c"])
axes["c"].set_title("The hunt grows with stiction")
figure.savefig("hunting_axis.png")
print("The picture is in hunting_axis.png.")

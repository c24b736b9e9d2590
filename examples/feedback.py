"""A diagram's equations, its response, and a study of 10,000 parameter values."""

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp

import symsim as ss
from symsim import blocks

m = ss.Model("feedback")
a = m.param("a", -0.1)
f = m.add("f", blocks.Source(sp.sin(ss.t)))
y = m.add("y", blocks.Integrator(x0=0.0))
m.connect(f + a * y, y)
m.metric("energy", ss.integral(y**2))
print(m.equations())

sim = m.compile()
result = sim.run(20.0)
print(result)

study = sim.sweep(20.0, grid={"a": np.linspace(-1, 0, 10_000)})
print(study)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
result.plot(ax=left)
study["energy"].plot(ax=right)
right.set_title("10,000 runs")
figure.savefig("feedback.png")
print("The picture is in feedback.png.")

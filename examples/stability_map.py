"""An integrator under sampled, delayed and noisy feedback: where is it stable, and how good?"""

import matplotlib.pyplot as plt
import numpy as np

import symsim as ss
from symsim import blocks

# The sampling period is 1 s, so the gain is K h and the delay is a share of the period.
m = ss.Model("delayed integrator")
gain, delay, noise = m.param("gain", 1.0), m.param("delay", 0.2), m.param("noise", 0.0)
x = m.add("x", blocks.Integrator(x0=1.0))
sampler = m.add("sampler", blocks.SampleHold(1.0))
actuator = m.add("actuator", blocks.SampleHold(1.0, offset=delay))
m.connect(x, sampler)
m.connect(-gain * sampler, actuator)
m.connect(actuator + m.add("w", blocks.WhiteNoise(noise, period=0.25)), x)

escape = m.when("escape", ss.rises(abs(x) - 100), stop=True)
m.metric("escaped", ss.final(escape.count))
m.metric("cost", ss.mean(x**2))
sim = m.compile()

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")

gains, delays = np.linspace(0.1, 4.4, 87), np.linspace(0.01, 0.99, 50)
quiet = sim.sweep(200.0, grid={"gain": gains, "delay": delays})
ss.plot_stability(quiet, quiet["escaped"] > 0, ax=left)
inside = gains[gains <= 4]
left.plot(inside, 1 / inside, "k", label="known boundary")
left.plot(inside, 1 / 2 - 1 / inside, "k")
left.legend()

grid = {"gain": np.linspace(0.1, 3, 30), "delay": np.linspace(0.05, 0.95, 10)}
noisy = sim.sweep(100.0, grid=grid, params={"noise": 0.01}, replicas=20)
ss.plot_heatmap(noisy, "cost", log=True, also_failed=noisy["escaped"] > 0, ax=middle)
some = noisy.isel(delay=[1, 5])
ss.plot_band(some, "cost", also_failed=some["escaped"] > 0, ax=right).set_yscale("log")

figure.savefig("stability_map.png")
print("The picture is in stability_map.png.")

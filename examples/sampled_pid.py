"""A sampled, saturated PID controller on a plant with dead time, and a map of its overshoot."""

import matplotlib.pyplot as plt
import numpy as np

import symsim as ss
from symsim import blocks

m = ss.Model("sampled PID")
kp, dead_time = m.param("kp", 2.0), m.param("dead_time", 0.2)
pid = m.add("pid", blocks.DiscretePID(kp, ki=kp / 2, kd=kp / 3, lower=-2, upper=2, period=0.1))
pipe = m.add("pipe", blocks.Delay(dead_time))
plant = m.add("plant", blocks.TransferFunction([1], [1, 2, 1]))
m.connect(m.add("reference", blocks.Step(at=1)) - plant, pid)
m.connect(pid, pipe)
m.connect(pipe, plant)
m.metric("overshoot", ss.maximum(plant) - 1)

sim = m.compile()
grid = {"kp": np.linspace(0.5, 6, 60), "dead_time": np.linspace(0.05, 1, 60)}
study = sim.sweep(15.0, grid=grid)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
sim.run(8.0).plot("reference", "pid", "plant", ax=left)
study["overshoot"].plot(ax=right, vmin=0)
figure.savefig("sampled_pid.png")
print("The picture is in sampled_pid.png.")

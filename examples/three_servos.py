"""Three servos share one overloaded CPU. The scheduling policy decides which of them survive."""

import matplotlib.pyplot as plt
import numpy as np

import symsim as ss
from symsim import blocks

K, Ti, Td, beta, N = 0.96, 0.12, 0.049, 0.5, 10

m = ss.Model("three servos")
cpu = m.add("cpu", ss.Kernel(policy=m.param("policy", "dm")))
execution_time = m.param("execution_time", 0.002)


def pid(rt, s, h, servo, u):
    y = rt.read(servo)
    s.D = Td / (N * h + Td) * (s.D + N * K * (s.y_old - y))
    out = K * (beta - y) + s.I + s.D
    s.I += K * h / Ti * (1 - y)
    s.y_old = y
    yield rt.execute(execution_time)
    rt.write(u, out)


servos = []
for milliseconds in (6, 5, 4):
    name, h = f"{milliseconds} ms", milliseconds / 1000
    servo, u = m.add(name, blocks.TransferFunction([1000], [1, 1, 0])), cpu.output(f"u {name}")
    m.connect(u, servo)
    state, args = {"I": 0, "D": 0, "y_old": 0}, {"h": h, "servo": servo, "u": u}
    cpu.task(name=name, period=h, state=state, args=args)(pid)
    m.metric(f"error {name}", ss.integral((1 - servo) ** 2))
    servos.append(servo)

sim = m.compile()
grid = {"policy": ["dm", "edf"], "execution_time": np.linspace(0.001, 0.0021, 500)}
study = sim.sweep(0.5, grid=grid)

layout = [["dm", "edf", "study"], ["dm schedule", "edf schedule", "study"]]
figure, axes = plt.subplot_mosaic(layout, figsize=(13, 5), layout="constrained")
for policy in grid["policy"]:
    result = sim.run(0.15, params={"policy": policy})
    print(f"Under {policy}:\n{result.summary.to_string()}\n")
    axes[f"{policy} schedule"].sharex(axes[policy])
    result.plot(servos, ax=axes[policy]).set_title(policy)
    result.plot_schedule(ax=axes[f"{policy} schedule"])
study["error 6 ms"].plot(ax=axes["study"], hue="policy", yscale="log")
figure.savefig("three_servos.png")
print("The picture is in three_servos.png.")

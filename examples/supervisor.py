"""A supervisor switches a heater on a continuous plant, and lets it rest between two starts."""

import matplotlib.pyplot as plt

import symsim as ss
from symsim import blocks


class Supervisor(ss.Component):
    rest = ss.Parameter(4.0)
    too_cold = ss.Input(dtype=bool)
    too_hot = ss.Input(dtype=bool)
    heating = ss.Output(0.0)
    is_rested = ss.State(True, dtype=bool)

    def on_event(self, ctx):
        if ctx.due("rested"):
            self.is_rested = True
        if self.heating and self.too_hot:
            self.heating, self.is_rested = 0.0, False
            ctx.schedule(after=self.rest, tag="rested")
        elif self.too_cold and self.is_rested:
            self.heating = 1.0


m = ss.Model("supervised heater")
outside = m.add("outside", blocks.Table([0, 30, 40, 60], [15, 15, 5, 5]))
room = m.add("room", blocks.Integrator(x0=15.0))
supervisor = m.add("supervisor", Supervisor())
m.connect((outside - room) / 10 + 2.5 * supervisor, room)
m.connect(room < 19, supervisor.too_cold)
m.connect(room > 21, supervisor.too_hot)

result = m.compile().run(60.0, jumps=True)
figure, (top, bottom) = plt.subplots(2, sharex=True, height_ratios=(3, 1), layout="constrained")
result.plot(room, outside, ax=top).set(xlabel="", ylabel="temperature [°C]")
result.plot(supervisor, ax=bottom).set(title="", ylabel="heating")
figure.savefig("supervisor.png")
print("The picture is in supervisor.png.")

"""A stepped component: a sine that is sampled a given number of times a second."""

import math

import symsim as ss


class Sine(ss.Component):
    amplitude = ss.Parameter(1.0)
    frequency = ss.Parameter(1.0)
    offset = ss.Parameter(0.0)
    value = ss.Output()

    def on_step(self, ctx):
        self.value = self.offset + self.amplitude * math.sin(2 * math.pi * self.frequency * ctx.now)


m = ss.Model("sine source")
rate = m.param("samples per second", 20)
sine = m.add("sine", Sine(amplitude=2.0, frequency=0.5, offset=1.0), period=1 / rate)
sim = m.compile()

ax = None
for samples in (4, 20):
    ax = sim.run(4.0, params={rate: samples}).plot(sine, ax=ax)
ax.legend(["4 samples a second", "20 samples a second"])
ax.figure.savefig("sine_source.png")
print("The picture is in sine_source.png.")

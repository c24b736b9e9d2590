"""An M/M/1 queue of two event-driven components, against the formula 1 / (1 - load)."""

import matplotlib.pyplot as plt
import numpy as np

import symsim as ss

ROOM = 1024


class Arrivals(ss.Component):
    rate = ss.Parameter()
    customer = ss.Output(event=True)  # The time of the latest arrival.

    def on_event(self, ctx):
        if ctx.due():
            self.customer = ctx.now
        ctx.schedule(after=ctx.random.exponential(1 / self.rate))


class Server(ss.Component):
    rate = ss.Parameter(1.0)
    customer = ss.Input()
    line = ss.State(np.zeros(ROOM))
    length = ss.State(0, dtype=int)
    served = ss.State(0, dtype=int)
    total_time = ss.State(0.0)

    def on_event(self, ctx):
        is_done = ctx.due()
        is_free = is_done or self.length == 0
        if is_done:
            self.total_time += ctx.now - self.line[self.served % ROOM]
            self.served, self.length = self.served + 1, self.length - 1
        if ctx.changed(self.customer):
            assert self.length < ROOM
            self.line[(self.served + self.length) % ROOM] = self.customer
            self.length += 1
        if is_free and self.length:
            ctx.schedule(after=ctx.random.exponential(1 / self.rate))


def queue():
    m = ss.Model("M/M/1 queue")
    arrivals = m.add("arrivals", Arrivals(rate=m.param("load", 0.8)))
    server = m.add("server", Server())
    m.connect(arrivals, server)
    m.metric("time in system", ss.final(server.total_time / server.served))
    return m


if __name__ == "__main__":
    sim, loads = queue().compile(), np.linspace(0.1, 0.9, 17)
    study = sim.sweep(100_000, grid={"load": loads}, replicas=8)
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    sim.run(200, seed=1).plot("server.length", ax=left)
    ss.plot_band(study, "time in system", ax=right)
    right.plot(loads, 1 / (1 - loads), "k.", label="1 / (1 - load)")
    right.legend()
    figure.savefig("mm1_queue.png")
    print("The picture is in mm1_queue.png.")

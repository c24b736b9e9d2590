"""An integrator with process noise, under time-triggered and event-triggered control.

There are no kernels: blocks send and receive. The second loop sends far fewer messages.
"""

import matplotlib.pyplot as plt
import sympy as sp

import symsim as ss
from symsim import blocks, networks

THRESHOLD, PERIOD = 0.25, 0.1


def loop(is_event_triggered):
    m = ss.Model("event-triggered" if is_event_triggered else "time-triggered")
    bus = m.add("bus", networks.CAN(bitrate=80_000, min_frame_bits=80))
    x = m.add("x", blocks.Integrator())
    noise = m.add("noise", blocks.WhiteNoise(0.05, period=0.001))
    sample, u = m.add("sample", networks.Receive()), m.add("u", networks.Receive())
    if is_event_triggered:
        # Its return to zero is an event too, which ends the push.
        outside = m.add("outside", blocks.Relay(on=THRESHOLD, off=0.05, high=1.0, low=0.0))
        m.connect(sp.Abs(x), outside)
        sensor = m.add("sensor", networks.Send(sample, on=ss.crosses(outside - 0.5)))
        controller = m.add("controller", networks.Send(u, on=sample.trigger))
        law = sp.Piecewise((-8 * sample, sp.Abs(sample) > THRESHOLD / 2), (0, True))
    else:
        sensor = m.add("sensor", networks.Send(sample, period=PERIOD))
        controller = m.add("controller", networks.Send(u, period=PERIOD, offset=PERIOD / 2))
        law = -4 * sample
    bus.attach(sensor, sample, u)
    bus.attach(controller, send_delay=0.01 if is_event_triggered else 0.0)
    m.connect(x, sensor)
    m.connect(law, controller)
    m.connect(u + noise, x)
    m.metric("rms", sp.sqrt(ss.mean(x**2)))
    m.metric("messages", bus.sent)
    return m


figure, axes = plt.subplots(2, 2, figsize=(12, 5), sharex=True, sharey="row", layout="constrained")
for (top, bottom), is_event_triggered in zip(axes.T, (False, True), strict=True):
    model = loop(is_event_triggered)
    result = model.compile().run(20.0, every=0.005, seed=2)
    title = "{}: {messages:.0f} messages, rms {rms:.2f}".format(model.name, **result.metrics)
    print(title)
    result.plot("x", ax=top).set_title(title)
    result.plot("u", ax=bottom).set_title("")
figure.savefig("event_triggered.png")
print("The picture is in event_triggered.png.")

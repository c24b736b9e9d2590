"""The networked servo, with nothing else imported, for timing a new process."""

import symsim as ss
from benchmarks.simpy_servo import AD, H, N


def servo_model():
    m = ss.Model("networked servo")
    gain, loss = m.param("K", 1.5), m.param("loss", 0.0)
    servo = m.add("servo", ss.blocks.TransferFunction([1000], [1, 1, 0]))
    bus = m.add("bus", ss.networks.CAN(80_000, min_frame_bits=80, loss=loss))
    names = ("sensor", "controller", "actuator")
    sensor, controller, actuator = (m.add(name, ss.Kernel()) for name in names)
    bus.attach(sensor, controller, actuator)
    m.connect(u := actuator.output("u"), servo)
    m.metric("end", ss.final(servo))

    @sensor.task(period=H)
    def sample(rt):
        y = rt.read(servo)
        yield rt.execute(0.0005)
        rt.send(bus, controller, y, bits=80)

    @controller.task(on=bus, state={"D": 0.0, "y_old": 0.0})
    def control(rt, s):
        y = rt.receive(bus).data
        s.D = AD * (s.D + N * gain * (s.y_old - y))
        s.y_old = y
        out = gain * (1 - y) + s.D
        yield rt.execute(0.0005)
        rt.send(bus, actuator, out, bits=80)

    @actuator.task(on=bus)
    def actuate(rt):
        out = rt.receive(bus).data
        yield rt.execute(0.0005)
        rt.write(u, out)

    return m

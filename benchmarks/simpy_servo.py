"""The networked servo in SimPy, with nothing else imported, for timing a new process."""

import heapq
import itertools
import math

H, TD, N, STOP = 0.010, 0.035, 100, 1.0
AD = TD / (N * H + TD)
EXECUTION, FRAME, PERIOD = 500, 1000, 10_000  # In microseconds.
MICROSECOND = 1e-6  # SimPy counts whole microseconds, so that its ties are exact too.


class ExactServo:
    """The plant 1000 / (s (s + 1)) in closed form, moved only when it is read or written."""

    def __init__(self):
        self.t = self.y = self.speed = self.u = 0.0

    def move(self, now):
        dt, final = (now - self.t) * MICROSECOND, 1000 * self.u
        change = (self.speed - final) * math.expm1(-dt)
        self.t, self.y, self.speed = now, self.y + final * dt - change, self.speed + change
        return self.y


def simpy_servo(gain, stop=STOP):
    """A process for each task and one for the bus. A CPU with one task needs no resource."""
    import simpy

    env, plant, offers, serial = simpy.Environment(), ExactServo(), [], itertools.count()
    inboxes, wake = {2: simpy.Store(env), 3: simpy.Store(env)}, [env.event()]

    def send(src, dst, value):
        heapq.heappush(offers, (src, next(serial), dst, value))
        if not wake[0].triggered:
            wake[0].succeed()

    def bus():
        while True:
            yield wake[0]
            while offers:
                _, _, dst, value = heapq.heappop(offers)
                yield env.timeout(FRAME)
                inboxes[dst].put(value)
            wake[0] = env.event()

    def sensor():
        while True:
            y = plant.move(env.now)
            yield env.timeout(EXECUTION)
            send(1, 2, y)
            yield env.timeout(PERIOD - EXECUTION)

    def controller():
        derivative = y_old = 0.0
        while True:
            y = yield inboxes[2].get()
            derivative, y_old = AD * (derivative + N * gain * (y_old - y)), y
            yield env.timeout(EXECUTION)
            send(2, 3, gain * (1 - y) + derivative)

    def actuator():
        while True:
            u = yield inboxes[3].get()
            yield env.timeout(EXECUTION)
            plant.move(env.now)
            plant.u = u

    for process in (bus, sensor, controller, actuator):
        env.process(process())
    env.run(round(stop / MICROSECOND))
    return plant.move(env.now)

"""Controllers as an engineer writes them, against the same functions run by plain numpy."""

import collections
import copy
import enum
import math
from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from pytest import approx

import symsim as ss

pytestmark = pytest.mark.parametrize("jit", [True, False])


class PlainKernel:
    """An `rt` whose signals are functions of time, logs are lists, and mailboxes are deques."""

    now = 0.0

    def run(self, task, release, s, **args):
        self.now, job, answer = release, task(self, s, **args), None
        while True:
            try:
                answer = job.send(answer)
            except StopIteration:
                return

    def execute(self, seconds):
        self.now += seconds

    def read(self, signal):
        return signal(self.now)

    def log(self, log, value):
        log.append(float(value))

    def post(self, mailbox, item):
        mailbox.append(float(item))

    def fetch(self, mailbox):
        return mailbox.popleft()

    def count(self, mailbox):
        return len(mailbox)


def both_logs(task, period, jobs, state, signals, jit):
    """What a periodic task logs in symsim and in Python, with a row for each job."""
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    args = {name: m.output(name, signal(ss.t, sp)) for name, signal in signals.items()}
    cpu.task(period=period, state=state, args={"log": cpu.log("log"), **args})(task)
    simulated = m.compile(jit=jit).run((jobs - 0.1) * period).logs["cpu.log"].to_numpy()

    rt, s, log = PlainKernel(), SimpleNamespace(**copy.deepcopy(state)), []
    args = {name: lambda t, signal=signal: signal(t, math) for name, signal in signals.items()}
    with np.errstate(over="ignore"):
        for job in range(jobs):
            rt.run(task, job * period, s, log=log, **args)
    return simulated.reshape(jobs, -1), np.reshape(log, (jobs, -1))


# An extended Kalman filter: position and velocity in a plane, from a radar's range and bearing.

SCAN = 0.1
PROCESS_NOISE = np.diag([1e-6, 1e-6, 1e-4, 1e-4])
RADAR_NOISE = np.diag([0.05**2, 0.005**2])


def radar_model(x):
    distance = math.hypot(x[0], x[1])
    slopes = np.array([[x[0], x[1]], [-x[1] / distance, x[0] / distance]]) / distance
    return np.array([distance, math.atan2(x[1], x[0])]), np.hstack([slopes, np.zeros((2, 2))])


def tracker(rt, s, log, distance, bearing):
    z = np.array([rt.read(distance), rt.read(bearing)])
    eye = np.eye(2)
    F = np.block([[eye, SCAN * eye], [np.zeros((2, 2)), eye]])
    s.x = F @ s.x
    s.P = F @ s.P @ F.T + PROCESS_NOISE
    yield rt.execute(0.002)

    expected, H = radar_model(s.x)
    innovation = z - expected
    innovation[1] = (innovation[1] + math.pi) % (2 * math.pi) - math.pi
    S = H @ s.P @ H.T + RADAR_NOISE
    K = np.linalg.solve(S, H @ s.P).T
    yield rt.execute(0.003)

    s.x += K @ innovation
    joseph = np.eye(4) - K @ H
    s.P = joseph @ s.P @ joseph.T + K @ RADAR_NOISE @ K.T
    for value in np.r_[s.x, np.trace(s.P)]:
        rt.log(log, value)


def test_extended_kalman_filter(jit):
    # The target passes behind the radar, where the bearing jumps by a full turn.
    def east(t):
        return -20 + 0.5 * t

    def north(t):
        return 6.03 - 1.5 * t

    signals = {
        "distance": lambda t, f: f.sqrt(east(t) ** 2 + north(t) ** 2) + 0.05 * f.sin(37 * t),
        "bearing": lambda t, f: f.atan2(north(t), east(t)) + 0.005 * f.cos(23 * t),
    }
    state = {"x": np.array([-18.0, 5.0, 0.0, 0.0]), "P": 10 * np.eye(4)}
    simulated, plain = both_logs(tracker, SCAN, 100, state, signals, jit)
    assert plain[-1, :4] == approx([east(9.9), north(9.9), 0.5, -1.5], abs=0.05)
    assert_allclose(simulated, plain, rtol=1e-9, atol=1e-10)


# Field-oriented control of a motor's currents. Its encoder counts in a register of 16 bits.

PWM_PERIOD, COUNTS_PER_TURN, POLE_PAIRS = 1e-4, 4096, 4
KP, KI, MOST_VOLTS, BUS_VOLTS, FLUX = 2.0, 3000.0, 12.0, 24.0, 0.004
PWM_TOP = np.uint16(4200)


def clarke(a, b):
    return np.array([a, (a + 2 * b) / math.sqrt(3)])


def park(angle):
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, sin], [-sin, cos]])


def duty_cycles(alpha, beta):
    phases = [alpha, (math.sqrt(3) * beta - alpha) / 2, (-math.sqrt(3) * beta - alpha) / 2]
    middle = (max(phases) + min(phases)) / 2
    return np.clip(0.5 + (np.array(phases) - middle) / BUS_VOLTS, 0.02, 0.98)


def current_loop(rt, s, log, shaft, phase_a, phase_b):
    count = np.uint16(math.floor(rt.read(shaft)) & 0xFFFF)
    ia, ib = rt.read(phase_a), rt.read(phase_b)
    step = np.int16(count - s.count)
    s.count = count
    s.position += step
    speed = 2 * math.pi * POLE_PAIRS / COUNTS_PER_TURN / PWM_PERIOD * step
    rotation = park(2 * math.pi * (count * POLE_PAIRS % COUNTS_PER_TURN) / COUNTS_PER_TURN)
    error = np.array([0.0, 2.0]) - rotation @ clarke(ia, ib)
    yield rt.execute(20e-6)

    wanted = KP * error + s.integral
    wanted[1] += FLUX * speed
    volts = np.clip(wanted, -MOST_VOLTS, MOST_VOLTS)
    s.integral += KI * PWM_PERIOD * error + (volts - wanted)
    alpha, beta = rotation.T @ volts
    for value in (step, s.position, volts[0], volts[1]):
        rt.log(log, value)
    for duty in duty_cycles(alpha, beta):
        rt.log(log, np.uint16(round(duty * PWM_TOP)))


def test_field_oriented_control_with_an_encoder_that_wraps(jit):
    # The shaft swings, so that the register wraps in both directions.
    def shaft(t, f):
        return 65000.3 + 2000 * f.sin(150 * t)

    def phase(lag):
        turn = 2 * math.pi * POLE_PAIRS / COUNTS_PER_TURN
        return lambda t, f: -(2 + 3 * f.sin(200 * t)) * f.sin(turn * shaft(t, f) - lag)

    signals = {"shaft": shaft, "phase_a": phase(0), "phase_b": phase(2 * math.pi / 3)}
    state = {"count": np.uint16(65000), "position": np.int32(0), "integral": np.zeros(2)}
    simulated, plain = both_logs(current_loop, PWM_PERIOD, 400, state, signals, jit)
    travel = [math.floor(shaft(job * PWM_PERIOD, math)) - 65000 for job in range(400)]
    assert plain[:, 1].tolist() == travel
    assert 0.1 < np.mean(abs(plain[:, 3]) == MOST_VOLTS) < 0.9
    assert_allclose(simulated, plain, rtol=1e-9, atol=1e-9)


# A serial protocol. A frame has a start byte, a rolling counter, two bytes of data and a CRC.

START = 0x7E
BAD_CRC, GAP = -1, -2


class Expecting(enum.Enum):
    START = enum.auto()
    BODY = enum.auto()
    CRC = enum.auto()


def crc8(data):
    """SAE J1850."""
    crc = np.uint8(0xFF)
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1) ^ 0x1D if crc & 0x80 else crc << 1
    return ~crc


def transmitter(rt, s, line):
    s.counter += 1
    s.reading += 12345
    body = np.array([s.counter, s.reading >> 8, s.reading & 0xFF], dtype=np.uint8)
    checksum = crc8(body)
    if s.counter % 7 == 0:  # Noise on the line.
        body[1] ^= 0x10
    yield rt.post(line, START)
    for byte in body:
        yield rt.execute(1e-4)
        yield rt.post(line, byte)
    yield rt.post(line, checksum)


def receiver(rt, s, line, log):
    while rt.count(line):
        item = yield rt.fetch(line)
        byte = np.uint8(item)
        match s.expecting:
            case Expecting.START if byte == START:
                s.expecting, s.filled = Expecting.BODY, 0
            case Expecting.BODY:
                s.body[s.filled] = byte
                s.filled += 1
                if s.filled == len(s.body):
                    s.expecting = Expecting.CRC
            case Expecting.CRC:
                s.expecting = Expecting.START
                if byte != crc8(s.body):
                    rt.log(log, BAD_CRC)
                    continue
                counter, high, low = s.body
                if counter - s.counter != 1:
                    rt.log(log, GAP)
                s.counter = counter
                rt.log(log, np.uint16(high) << 8 | low)
        yield rt.execute(1e-5)


def test_protocol_with_a_rolling_counter_and_a_checksum(jit):
    assert crc8(np.frombuffer(b"123456789", np.uint8)) == 0x4B  # The published check value.
    frames = 20
    sending = {"counter": np.uint8(246), "reading": np.uint16(0)}
    receiving = {"expecting": Expecting.START, "filled": np.int64(0), "counter": np.uint8(246)}
    receiving["body"] = np.zeros(3, np.uint8)

    rt, line, plain = PlainKernel(), collections.deque(), []
    one, other = (SimpleNamespace(**copy.deepcopy(state)) for state in (sending, receiving))
    with np.errstate(over="ignore"):
        for _ in range(frames):
            rt.run(transmitter, 0.0, one, line=line)
            rt.run(receiver, 0.0, other, line=line, log=plain)
    # The counters 252, 0 and 7 are hit by noise.
    assert plain.count(BAD_CRC) == plain.count(GAP) == 3
    assert plain[-1] == 12345 * frames % 2**16

    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    line = cpu.mailbox("line", 8)
    cpu.task(period=0.01, priority=2, state=sending, args={"line": line})(transmitter)
    # It polls in the middle of a frame too, so its state machine must last from job to job.
    args = {"line": line, "log": cpu.log("log")}
    cpu.task(period=0.005, offset=1.5e-4, priority=1, state=receiving, args=args)(receiver)
    assert m.compile(jit=jit).run(0.01 * frames - 0.001).logs["cpu.log"].tolist() == plain

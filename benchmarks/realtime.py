"""Real-time kernels, against SimPy."""

import heapq

import numpy as np

import symsim as ss
from benchmarks import released
from benchmarks.measure import Timing, best_time, installed, long_time, one_core, show
from benchmarks.simpy_servo import MICROSECOND, ExactServo

K, TI, TD, BETA, N = 0.96, 0.12, 0.049, 0.5, 10
PERIODS, EXECUTION, STOP = (0.006, 0.005, 0.004), 0.002, 2.0


def _pid(rt, s, h, gain, servo, u):
    y = rt.read(servo)
    s.D = TD / (N * h + TD) * (s.D + N * gain * (s.y_old - y))
    out = gain * (BETA - y) + s.I + s.D
    s.I += gain * h / TI * (1 - y)
    s.y_old = y
    yield rt.execute(EXECUTION)
    rt.write(u, out)


def _three_servos():
    m = ss.Model("three servos")
    cpu, gain = m.add("cpu", ss.Kernel("edf")), m.param("gain", K)
    for k, h in enumerate(PERIODS):
        servo = m.add(f"y{k}", ss.blocks.TransferFunction([1000], [1, 1, 0]))
        m.connect(u := cpu.output(f"u{k}"), servo)
        args = {"h": h, "gain": gain, "servo": servo, "u": u}
        cpu.task(name=f"pid{k}", period=h, state={"I": 0, "D": 0, "y_old": 0}, args=args)(_pid)
        m.metric(f"end{k}", ss.final(servo))
    return m


class _Loop(ExactServo):
    def __init__(self, h, gain):
        super().__init__()
        self.h, self.gain = h, gain
        self.integral = self.derivative = self.y_old = 0.0

    def control(self, now):
        y, h, gain = self.move(now), self.h, self.gain
        self.derivative = TD / (N * h + TD) * (self.derivative + N * gain * (self.y_old - y))
        out = gain * (BETA - y) + self.integral + self.derivative
        self.integral += gain * h / TI * (1 - y)
        self.y_old = y
        return out


def _simpy(gain):
    """One process for the CPU and one for each task's releases, with no resource objects."""
    import simpy

    env, loops, ready = simpy.Environment(), [_Loop(h, gain) for h in PERIODS], []
    backlog, serial, current = [[] for _ in loops], iter(range(10**9)), [None]

    def make_ready(k):
        heapq.heappush(
            ready, [backlog[k][0], next(serial), k, round(EXECUTION / MICROSECOND), None]
        )

    def release(k, period):
        while True:
            backlog[k].append(env.now + period)
            if len(backlog[k]) == 1:
                make_ready(k)
                if ready[0] is not current[0]:
                    current[0] = ready[0]
                    cpu.interrupt()
            yield env.timeout(period)

    def run():
        while True:
            job = current[0] = ready[0] if ready else None
            start = env.now
            try:
                if job and job[4] is None:
                    job[4] = loops[job[2]].control(start)
                yield env.timeout(job[3]) if job else env.event()
            except simpy.Interrupt:
                if job:
                    job[3] -= env.now - start
                if not job or job[3]:
                    continue
            k = job[2]
            ready.remove(job)
            heapq.heapify(ready)
            loops[k].move(env.now)
            loops[k].u = job[4]
            backlog[k].pop(0)
            if backlog[k]:
                make_ready(k)

    cpu = env.process(run())
    for k, h in enumerate(PERIODS):
        env.process(release(k, round(h / MICROSECOND)))
    env.run(round(STOP / MICROSECOND))
    return [loop.move(env.now) for loop in loops]


def servos_sweep():
    gains, sim = np.linspace(0.5, 1, 2048), _three_servos().compile()

    def sweep():
        ds = sim.sweep(STOP, grid={"gain": gains}, threads=1, progress=False)
        return np.stack([ds[f"end{k}"].values for k in range(3)], axis=1)

    with one_core():
        seconds = long_time(sweep) / len(gains)
    gap = np.abs([_simpy(gain) for gain in gains[255::256].tolist()] - sweep()[255::256]).max()
    return Timing("symsim", seconds, float(gap))


def three_servos():
    if not installed("simpy"):
        return
    ours, peers = servos_sweep(), [released.timing(servos_sweep)]
    with one_core():
        peers.append(Timing("SimPy, exact plant", best_time(lambda: _simpy(K)), ours.error))
    show(f"Three servos under EDF for {STOP:g} s, one thread", ours, peers)


def _work(rt, time):
    yield rt.execute(time)


def many_tasks():
    print("\nThe cost of a job, under EDF at a utilisation of 0.9")
    rng, costs = np.random.default_rng(0), {}
    for count in (10, 1000):
        m = ss.Model()
        cpu, periods = m.add("cpu", ss.Kernel("edf")), rng.uniform(0.01, 0.1, count)
        for k, period in enumerate(periods):
            cpu.task(name=f"t{k}", period=period, args={"time": 0.9 * period / count})(_work)
        sim, stop = m.compile(), 500_000 / (1 / periods).sum()
        seconds = best_time(
            lambda sim=sim, stop=stop: sim.run(stop, times=[0], logs=False, progress=False)
        )
        costs[count] = seconds / 500_000
        ratio = costs[count] / costs[10]
        print(f"  {count:6,} tasks: {costs[count] * 1e9:5.0f} ns, ratio {ratio:.1f}")

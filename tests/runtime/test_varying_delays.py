import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy.optimize import brentq

import symsim as ss
from symsim import blocks
from tests.models import driven

t = ss.t


def delayed(m, name, signal, *args, **options):
    late = m.add(name, blocks.Delay(*args, **options))
    m.connect(signal, late)
    return late


def integral(m, name, signal, x0=0.0):
    x = m.add(name, blocks.Integrator(x0))
    m.connect(signal, x)
    return x


def test_delay_that_vanishes_at_the_start():
    m = ss.Model()
    x = m.add("x", blocks.Integrator(1))
    m.connect(-delayed(m, "late", x, t / 2), x)
    series = sum((-2) ** k / math.factorial(k) / 2 ** (k * (k - 1) / 2) for k in range(20))
    assert series == approx(-0.1565077161)
    assert m.compile(jit=False).run(2.0, every=2)[x][-1] == approx(series, abs=1e-7)


def test_jump_comes_out_each_time_the_place_that_is_read_passes_it():
    m = ss.Model()
    late = delayed(m, "late", m.add("step", blocks.Step(1.1)), 1 + 0.8 * sp.sin(3 * t), longest=2)
    area = integral(m, "area", late)
    r = m.compile(jit=False).run(4.0, every=4)

    def past(time):
        return time - 1 - 0.8 * np.sin(3 * time) - 1.1

    grid = np.linspace(0, 4, 401)
    up, down, again = (
        brentq(past, grid[k], grid[k + 1], xtol=1e-15)
        for k in np.flatnonzero(np.diff(np.sign(past(grid))))
    )
    assert r[area][-1] == approx(down - up + 4 - again, abs=1e-12)


def test_outputs_and_slopes_of_delays_of_many_kinds():
    m = ss.Model()
    wave, clock = sp.sin(2 * t), integral(m, "clock", 1)
    smooth = delayed(m, "smooth", wave, 0.5 + 0.2 * sp.sin(t), longest=0.7)
    m.output("slope", ss.der(smooth))
    delayed(m, "jumping", wave, sp.Piecewise((0.1, t < 1), (0.9, t < 2), (0, True)))
    delayed(m, "of_state", wave, clock / 4)
    delayed(m, "sawtooth", m.add("n", blocks.Counter(0.5)), sp.Mod(t, 0.5), longest=0.5)
    delayed(m, "chained", wave, 0.3 + 0.1 * smooth)
    delayed(m, "formula", wave, 1.0, history=sp.cos(t) + clock + 2)
    delayed(m, "endless", wave, np.inf, history=7)
    r = m.compile(jit=False).run(3.0, times=np.arange(0.013, 3, 0.1))

    def read(lag):
        return np.where(r.t >= lag, np.sin(2 * (r.t - lag)), 0)

    lag = 0.5 + 0.2 * np.sin(r.t)
    expected = {
        "smooth": read(lag),
        "slope": (r.t >= lag) * 2 * np.cos(2 * (r.t - lag)) * (1 - 0.2 * np.cos(r.t)),
        "jumping": read(np.select([r.t < 1, r.t < 2], [0.1, 0.9])),
        "of_state": read(r.t / 4),
        "sawtooth": r.t // 0.5 + 1,
        "chained": read(0.3 + 0.1 * read(lag)),
        "formula": np.where(r.t < 1, np.cos(r.t - 1) + 2, read(1.0)),
        "endless": 7,
    }
    for name, values in expected.items():
        assert_allclose(r[name], values, atol=1e-6, err_msg=name)


def test_vanishing_delay_of_a_signal_that_starts_with_an_infinite_slope():
    r = driven(blocks.Delay(1 - sp.cos(t)), sp.sqrt(t)).compile().run(8.0)
    assert_allclose(r["y"], np.sqrt(r.t - 1 + np.cos(r.t)), atol=1e-6)


def test_delay_that_a_task_sets():
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())
    lag = cpu.output("lag")

    @cpu.task(period=1.0)
    def choose(rt):
        rt.write(lag, 0.75 - 0.25 * rt.now)
        yield rt.execute(0.01)

    late = delayed(m, "late", t, lag)
    r = m.compile(jit=False).run(2.9, times=[0.5, 0.9, 1.0, 2.5])
    assert r[late] == approx([0, 0.15, 0.5, 2.25])


@pytest.mark.parametrize(
    ("lag", "message"),
    [
        (0.5 + t / 4, r"t = 2 .*'y' \(Delay.*must not be above longest"),
        (sp.cos(t), r"t = 1.570796.*'y' \(Delay.*must not be negative"),
    ],
)
def test_delay_out_of_its_range_ends_the_run(lag, message):
    with pytest.raises(ss.SimulationError, match=message):
        driven(blocks.Delay(lag, longest=1.0), t).compile(jit=False).run(5.0)


def test_delay_that_needs_its_own_output_is_refused():
    m = ss.Model()
    gain = m.add("gain", blocks.Gain(0.1))
    m.connect(delayed(m, "late", t, gain), gain)
    with pytest.raises(ss.ModelError, match="delay of 'late' depends on its own output"):
        m.compile(jit=False).run(1.0)


def pipe():
    """A heater at the start of a pipe, whose flow follows the temperature at its end."""
    m = ss.Model()
    x = m.add("x", blocks.Integrator(0.2))
    lag = m.param("length", 0.6) / (1 + x**2)
    m.connect(m.add("heat", blocks.Square(3)) - delayed(m, "late", x, lag, longest=1), x)
    paused = m.add("paused", blocks.Delay(0.4), enable=sp.sin(2 * t) > -0.5)
    m.connect(x, paused)
    m.metric("end", ss.final(x))
    m.metric("area", ss.integral(paused))
    return m


def pipe_by_small_steps(length, stop, h):
    x = np.full(round(stop / h) + 1, 0.2)
    for k in range(len(x) - 1):
        place = k + 0.5 - length / (1 + (1.5 * x[k] - 0.5 * x[max(k - 1, 0)]) ** 2) / h
        i = max(int(place), 0)
        late = np.clip(place + 0.5, 0, 1) * (x[i] + (place - i) * (x[i + 1] - x[i]))
        x[k + 1] = x[k] + h * ((1 if (k + 0.5) * h % 3 < 1.5 else -1) - late)
    return x[-1]


def test_state_dependent_delay_in_sweeps_pauses_and_files(tmp_path):
    sim, lengths = pipe().compile(), [0.01, 0.3, 0.6, 0.9, 1.5]
    ds = sim.sweep(6.0, grid={"length": lengths})
    singles = [sim.run(6.0, params={"length": each}).metrics for each in lengths[:-1]]
    for name in ("end", "area"):
        assert_array_equal(ds[name][:-1], [each[name] for each in singles])
    assert ds["status"].values[-1] == "invalid parameter"
    assert singles[2]["end"] == approx(pipe_by_small_steps(0.6, 6.0, 2e-4), abs=2e-6)
    fixed = pipe().compile(solver="rk4").run(6.0, step=0.01)
    assert fixed.metrics == approx(singles[2], abs=1e-5)
    run = sim.start()
    run.advance(2.7)
    run.save(tmp_path / "run.json")
    later = sim.restore(tmp_path / "run.json")
    later.advance(6.0)
    assert later.result().metrics == singles[2]


def test_delay_is_linearised_at_the_length_that_it_has_at_rest():
    m = ss.Model()
    u, x = m.input("u", 2.0), m.add("x", blocks.Integrator(2))
    m.connect(u - delayed(m, "late", x, x / 4) + delayed(m, "never", x, np.inf), x)
    poles = np.linalg.eigvals(ss.analysis.linearise(m, [u], [x], pade=1).A)
    # s + (1 - s/4) / (1 + s/4) = 0
    assert np.sort_complex(poles) == approx(np.sort_complex(np.roots([1, 3, 4])))


class Stamp(ss.Component):
    u = ss.Input()
    when = ss.Output()

    def on_event(self, ctx):
        self.when = ctx.now


def test_jump_out_of_a_varying_delay_wakes_a_component():
    m = ss.Model()
    stamp = m.add("stamp", Stamp())
    m.connect(delayed(m, "late", m.add("step", blocks.Step(1)), t / 3), stamp)
    assert m.compile(jit=False).run(2.0, every=2)[stamp][-1] == approx(1.5)


def test_sensitivities_refuse_a_varying_delay_by_name():
    with pytest.raises(ss.SymsimError, match=r"'late' \(Delay.*varies.*differences"):
        ss.analysis.sensitivities(pipe(), 1.0, ["length"])

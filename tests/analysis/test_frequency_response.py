"""Measured gains and phases against exact ones."""

import functools
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import symsim as ss
from symsim import analysis, blocks

PERIOD, DELAY, GAIN = 0.1, 0.03, 4.0
FREQUENCIES = np.array([1.0, 4.0, 12.0, 25.0])


@functools.cache
def loop():
    """A task drives an integrator, late. A lost sample gives no drive at all."""
    m = ss.Model("loop")
    wanted, x = m.add("wanted", blocks.Step(0.5)), m.add("x", blocks.Integrator(3.0))
    cpu, gain, loss = m.add("cpu", ss.Kernel()), m.param("gain", GAIN), m.param("loss", 0.0)
    m.connect(u := cpu.output("u"), x)

    @cpu.task(period=PERIOD)
    def control(rt):
        error = rt.read(wanted) - rt.read(x)
        yield rt.execute(DELAY)
        rt.write(u, 0.0 if rt.random.random() < loss else gain * error)

    return m


def exact(omega, gain):
    """The part of x at the wave's own frequency: the sampled loop, and then the hold and plant."""
    s, z = 1j * omega, np.exp(1j * omega * PERIOD)
    drive = gain / (1 + gain * (PERIOD - DELAY + DELAY / z) / (z - 1))
    return drive * np.exp(-s * DELAY) * (1 - 1 / z) / (s * PERIOD) / s


def test_sampled_loop_has_its_exact_response():
    found = analysis.frequency_response(loop(), "wanted", "x", FREQUENCIES, amplitude=0.1)
    assert (found.dims, found["frequency"].attrs) == (("frequency",), {"units": "rad/s"})
    assert found["settled"].all() and "gain_low" not in found.coords
    assert_allclose(found, exact(FREQUENCIES, GAIN), rtol=1e-6)


def test_intervals_under_losses_hold_the_exact_mean():
    """A loss is independent of the error, so the mean obeys the loop with a lower gain."""
    omega = np.linspace(3, 20, 40)
    found = analysis.frequency_response(
        loop(), "wanted", "x", omega, replicas=30, params={"loss": 0.3}
    )
    mean = exact(omega, 0.7 * GAIN)
    assert found["settled"].all()
    for kind, value in (("gain", np.abs(mean)), ("phase", np.angle(mean, deg=True))):
        centre = (found[f"{kind}_low"] + found[f"{kind}_high"]) / 2
        value = centre + (value - centre + 180) % 360 - 180 if kind == "phase" else value
        errors = (value - centre) / (found[f"{kind}_high"] - centre) * stats.t.ppf(0.975, 29)
        assert 0.5 < errors.std() < 1.5 and np.abs(errors).max() < 4
    above, below = analysis.plot_bode(found)
    assert_allclose(above.lines[0].get_ydata(), 20 * np.log10(np.abs(found)))
    assert_allclose(
        below.lines[0].get_ydata(), np.unwrap(np.angle(mean, deg=True), period=360), atol=3
    )
    assert len(above.collections) == len(below.collections) == 1
    plt.close("all")


@pytest.mark.parametrize("replicas", [None, 4])
def test_unstable_loop_has_not_settled(replicas):
    params = {"gain": 40.0, "loss": 0.1 if replicas else 0.0}
    with pytest.warns(UserWarning, match=r"not settled at 4, 12 rad/s.*stop= above 37\.7 s"):
        found = analysis.frequency_response(
            loop(), "wanted", "x", [4, 12], params=params, replicas=replicas
        )
    assert not found["settled"].any()


@functools.cache
def assorted():
    m = ss.Model("assorted")
    u, zeta = m.input("u", [0.0, 1.0]), m.param("zeta", 0.5)
    m.connect(u[0], m.add("ring", blocks.TransferFunction([1], [1, 2 * zeta, 1])))
    m.connect(u[0], m.add("mass", blocks.TransferFunction([1], [1, 0, 0])))
    m.connect(u, m.add("clip", blocks.Saturation(-1, 1)))
    m.when("far", ss.rises(m["ring"] - 50), stop=True)
    return m


def measured(omega, **options):
    outputs = ["ring", "m*", "clip"]
    return analysis.frequency_response(assorted(), "u[0]", outputs, omega, amplitude=2, **options)


def test_several_outputs_a_drifting_plant_and_a_describing_function():
    """The fastest wave starts late."""
    omega = np.array([0.5, 1.0, 2.0, 100.0])
    found, s = measured(omega), 1j * omega
    assert found["output"].values.tolist() == ["ring", "mass", "clip[0]", "clip[1]"]
    clipped = 2 / np.pi * (np.arcsin(0.5) + 0.5 * np.sqrt(0.75))
    assert_allclose(found, [1 / (s**2 + s + 1), 1 / s**2, clipped + 0 * s, 0 * s], rtol=1e-5)


def test_slow_resonance_says_so_and_settles_in_a_longer_run():
    with pytest.warns(UserWarning, match="not settled at 1 rad/s"):
        found = measured([1.0, 3.0], params={"zeta": 0.03})
    assert found["settled"].sel(output="ring").values.tolist() == [False, True]
    legend = analysis.plot_bode(found)[0].get_legend()
    assert legend.get_texts()[-1].get_text() == "not settled"
    plt.close("all")
    with warnings.catch_warnings(action="error"):
        found = measured([1.0], params={"zeta": 0.03}, stop=1000)
    assert_allclose(found.sel(output="ring"), 1 / 0.06j, rtol=1e-5)


def test_run_that_is_stopped_gives_no_gain():
    with pytest.warns(UserWarning, match="At 1 rad/s a run failed or was stopped"):
        found = measured([1.0, 5.0], params={"zeta": 0.01}).sel(output="mass")
    assert_allclose(found, [np.nan, -1 / 25], rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"frequencies": [0, 1]}, "list of positive rad/s"),
        ({"frequencies": []}, "list of positive rad/s"),
        ({"frequencies": [1j]}, "list of positive rad/s"),
        ({"frequencies": [1e-6, 1e6]}, "too many periods"),
        ({"stop": 30.0}, r"30 s is too short to measure at 1 rad/s.*37\.74"),
        ({"amplitude": 0}, "amplitude is 0"),
        ({"input": "u"}, "'u' has several values"),
        ({"input": "zeta"}, "'zeta' is a parameter"),
        ({"output": "rung"}, "Did you mean 'ring'"),
        ({"replica": 3}, "No option named 'replica'"),
    ],
)
def test_bad_questions_are_refused(change, words):
    question = {"input": "u[0]", "output": "ring", "frequencies": [1.0]} | change
    with pytest.raises(ss.SymsimError, match=words):
        analysis.frequency_response(assorted(), **question)

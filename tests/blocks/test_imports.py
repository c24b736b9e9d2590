"""Imported systems keep their accuracy and their order."""

import warnings

import control
import numpy as np
import pytest
from pytest import approx
from scipy import signal

import symsim as ss
from symsim import analysis, blocks
from symsim.blocks.minimal import minimal_realisation

H = 1e-3
HIGH_PASS = signal.butter(6, 0.5, "highpass", fs=1000, output="zpk")
SHARED = control.tf([[[1], [2]]], [[[1, 1], [1, 1]]])


def driven(system, source=1.0):
    m = ss.Model()
    m.connect(source, m.add("y", system))
    return m


def test_sampled_filters_agree_with_sosfilt():
    random, m, designs = np.random.default_rng(1), ss.Model(), {}
    for k, kind in enumerate(["lowpass", "highpass", "bandpass", "bandstop"]):
        low = 10 ** random.uniform(-0.3, 1)
        edges, order = ([low, 5 * low], 3) if "band" in kind else (low, 7 - k)
        own = blocks.Butterworth(order, edges, kind, period=H)
        designs[f"own{k}"] = own, signal.butter(order, edges, kind, fs=1 / H, output="zpk")
        zpk = signal.ellip(order + 1, 1, 60, edges, kind, fs=1 / H, output="zpk")
        designs[f"imported{k}"] = signal.dlti(*zpk, dt=H), zpk
    designs["high pass"] = signal.dlti(*HIGH_PASS, dt=H), HIGH_PASS
    for name, (block, _) in designs.items():
        m.connect(1 + np.sin(40 * ss.t**2), m.add(name, block))
    r = m.compile().run(5.0, every=H)
    for name, (_, zpk) in designs.items():
        expected = signal.sosfilt(signal.zpk2sos(*zpk), 1 + np.sin(40 * r.t**2))
        np.testing.assert_allclose(r[name], expected, atol=1e-9, rtol=0, err_msg=name)


def test_a_sampled_filter_takes_parameters_and_is_saved(tmp_path):
    m = ss.Model()
    m.connect(1.0, m.add("y", blocks.ZeroPoleGain([], [m.param("p", 0.1)], 2, period=1)))
    m.connect(1.0, m.add("imported", signal.dlti(*HIGH_PASS, dt=H * 1000)))
    m.save(tmp_path / "m.json")
    r = ss.Model.load(tmp_path / "m.json").compile(jit=False).run(3, every=1, params={"p": 0.5})
    assert r["y"] == approx([0, 2, 3, 3.5])
    assert r["imported"] == approx(signal.sosfilt(signal.zpk2sos(*HIGH_PASS), np.ones(4)))
    with pytest.raises(ss.ModelError, match="half the sampling rate"):
        m.add("fast", blocks.Butterworth(2, 600, period=H))


def test_a_polynomial_that_has_lost_its_accuracy_is_warned_of():
    num, den = signal.zpk2tf(*HIGH_PASS)
    steep = signal.butter(60, 1, analog=True)
    lost = blocks.DiscreteTransferFunction(num, den, H), control.tf(num, den, H), control.tf(*steep)
    for system in lost:
        with pytest.warns(UserWarning, match=r"'y' has lost its accuracy.*test_imports"):
            driven(system)
    with warnings.catch_warnings(action="error"):
        driven(control.c2d(control.tf([1], [1, 11, 10, 0, 0]), H))
        driven(control.c2d(control.tf([1], [1, 0, 1]), H))
        driven(control.tf([1], [1, 0, 2, 0, 1, 0]))
        driven(control.tf(*signal.butter(12, 1e4, analog=True)))
        driven(control.tf([2], [1], dt=None))


def test_a_system_with_states_and_no_time_base_is_warned_of():
    for system in (control.ss(0.5, 1, 1, 0, dt=None), control.tf([1], [1, 1], dt=None)):
        with pytest.warns(UserWarning, match="dt=None"):
            driven(system)


def test_a_pole_that_two_inputs_share_is_one_state():
    m = ss.Model()
    y = m.add("y", control.tf([[[1], [1]]], [[[1, -1], [1, -1]]]))
    m.connect([-3 * y, 1.0], y)
    assert m.compile(jit=False).run(40.0, every=40)[y][-1] == approx(0.5)
    assert [complex(pole) for pole in m.equations().jacobian.eigenvals()] == approx([-2])


def random_matrix(random, is_sampled):
    """A sum of terms u v' / f(s), each of which has the order of f."""
    shape, terms = tuple(random.integers(1, 4, 2).tolist()), []
    count, is_spread = random.integers(1, 4), random.random() < 0.5 and not is_sampled
    for size in random.permutation([1e-3, 1, 1e3] if is_spread else [0.3, 0.7, 1.3])[:count]:
        pair = [size * (-0.2 + 1j), size * (-0.2 - 1j)]
        kinds = [[-size], [size], [-size] * 2, [-size] * 3, pair, pair * 2, [0.0] * 2]
        poles = np.array(kinds[random.integers(len(kinds) - bool(terms))])
        weights = np.outer(*(random.uniform(0.5, 2, n) * (random.random(n) < 0.8) for n in shape))
        factor = np.poly(np.exp(poles) if is_sampled else poles).real
        terms += [(weights * size ** len(poles), factor)] * bool(weights.any())
    units, entries = np.outer(*(10.0 ** random.integers(-6, 6, n) for n in shape)), {}
    for place in np.ndindex(shape):
        num, den = np.zeros(1), np.ones(1)
        for weights, factor in (term for term in terms if term[0][place]):
            num = np.polyadd(np.convolve(num, factor), weights[place] * den)
            den = np.convolve(den, factor)
        if num.any():
            entries[place] = np.trim_zeros(num, "f") * units[place], den
    return entries, shape, units, sum(len(factor) - 1 for _, factor in terms)


@pytest.mark.parametrize("is_sampled", [False, True])
def test_transfer_matrices_get_their_order_and_their_response(is_sampled):
    for seed in range(20):
        entries, shape, units, order = random_matrix(np.random.default_rng(seed), is_sampled)
        a, b, c, d = minimal_realisation(entries, shape, is_sampled)
        assert len(a) == order, seed
        for s in np.exp(1j * np.linspace(0.1, 3, 7)) if is_sampled else 1j * np.logspace(-3, 3, 7):
            expected = np.zeros(shape, complex)
            for place, (num, den) in entries.items():
                expected[place] = np.polyval(num, s) / np.polyval(den, s)
            found = c @ np.linalg.solve(s * np.eye(order) - a, b) + d
            assert found / units == approx(expected / units, rel=1e-8, abs=1e-8), seed


def test_poles_that_are_only_near_each_other_stay_apart():
    entries = {(0, j): (np.ones(1), np.array([1, 1 + 1e-8 * j])) for j in range(2)}
    assert len(minimal_realisation(entries, (1, 2), False).a) == 2


def test_naming_the_coefficients_gets_the_plain_form():
    zpk = signal.butter(4, 2, fs=1000, output="zpk")
    num, den = signal.zpk2tf(*zpk)
    m = driven(signal.dlti(*zpk, dt=H))
    expected = signal.lfilter(2 * num, den, np.ones(21))
    with pytest.warns(UserWarning, match="straight from its polynomials"):
        r = m.compile(jit=False).run(0.02, every=H, params={m["y"].num: 2 * num})
        assert r["y"] == approx(expected)
        m.output("first", m["y"].den[1])
        assert m.compile(jit=False).run(0)["first"] == approx(den[1])
        sim = driven(SHARED, [0, 0]).compile(jit=False)
        study = sim.sweep(1.0, grid={"y.x0": [1, 2]}, record=["y"], times=[1])
        assert study["y"].values.ravel() == approx(np.array([3, 6]) / np.e)
        assert analysis.equilibrium(driven(SHARED, [1, 1]), params={"y.C": [[1, 5]]})[
            "y"
        ] == approx(6)


def test_files_that_were_saved_with_the_plain_form_go_on(tmp_path):
    plain = blocks.StateSpace(np.diag([-1.0, -1.0]), np.eye(2), [[1.0, 2.0]], np.zeros((1, 2)))
    before, now = (driven(system, [1, 1]).compile(jit=False) for system in (plain, SHARED))
    run = before.start(every=0.5)
    run.advance(0.5)
    run.save(tmp_path / "run.json")
    with pytest.warns(UserWarning, match="straight from its polynomials"):
        run = now.restore(tmp_path / "run.json")
    run.advance(1.0)
    assert run.result()["y"][-1] == approx(3 - 3 / np.e)

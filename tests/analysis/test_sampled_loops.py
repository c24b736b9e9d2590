"""Sampled loops under delay and loss, against published results and python-control."""

import control as ct
import numpy as np
import pytest
from numpy.testing import assert_allclose

import symsim as ss
from symsim import blocks
from symsim.analysis import AnalysisError, sampled_loop


def sampled(plant, controller=None, delay=None):
    m = ss.Model()
    y = m.add("y", plant)
    u = m.add("u", controller or blocks.SampleHold(m.param("h", 1.0)))
    m.connect(-m.param("K", 1.0) * y, u)
    if delay is not None:
        m.connect(u, u := m.add("link", blocks.Delay(m.param("tau", delay))))
    m.connect(u, y)
    return m


def test_delayed_integrator_has_the_published_radii():
    loop = sampled_loop(sampled(blocks.Integrator()), "u", params={"K": 30, "h": 0.1})
    radii = [loop.spectral_radius(share * 0.1) for share in (0.1, 0.25, 0.4)]
    assert radii == pytest.approx([1.5, 0.866025, 1.095445], abs=1e-6)
    assert loop.delay_margin() == 0
    assert loop.delay_margin(0.025) == pytest.approx(0.1 / 3 - 0.025)


@pytest.mark.parametrize("gain", [1.1, 1.9, 2.5, 3, 3.9])
def test_delayed_integrator_is_stable_where_zhang_says(gain):
    loop = sampled_loop(sampled(blocks.Integrator()), "u", params={"K": gain})
    assert_allclose(loop.stable_delays(3), [(max(0.5 - 1 / gain, 0), 1 / gain)], atol=1e-9)


@pytest.mark.parametrize("periods", [1, 4, 30])
def test_margin_of_many_periods_is_that_of_levin_and_may(periods):
    gain = 2 * np.cos(periods * np.pi / (2 * periods + 1))
    loop = sampled_loop(sampled(blocks.Integrator()), "u", params={"K": gain})
    assert loop.delay_margin() == pytest.approx(periods)


def test_loop_of_small_gain_takes_any_delay():
    assert (
        sampled_loop(sampled(blocks.TransferFunction([0.9], [1, 1])), "u").delay_margin() == np.inf
    )


@pytest.mark.parametrize("periods", range(4))
def test_whole_periods_of_delay_agree_with_python_control(periods):
    controller = blocks.DiscreteTransferFunction([3, -2.5], [1, -0.4], period=0.1)
    loop = sampled_loop(sampled(blocks.TransferFunction([5], [1, 1, 0]), controller), "u")
    gain = ct.tf([3, -2.5], [1, -0.4] + [0] * periods, 0.1) * ct.c2d(ct.tf([5], [1, 1, 0]), 0.1)
    assert_allclose(
        np.poly(loop.matrix(periods * 0.1)), np.poly(ct.feedback(gain).poles()), atol=1e-9
    )


def test_radius_is_the_rate_at_which_a_run_with_that_delay_decays():
    m = sampled(blocks.Integrator(x0=1), delay=2.3)
    loop = sampled_loop(m, "link", params={"K": 0.1})
    y = m.compile().run(60, times=[59, 60], params={"K": 0.1})["y"]
    assert loop.delay == 2.3
    assert loop.spectral_radius() == pytest.approx(y[1] / y[0], rel=1e-6)
    with pytest.raises(AnalysisError, match="Make 'link' the link"):
        sampled_loop(m, "u")


def unstable_plant():
    growth = np.log(1.25)
    return sampled(blocks.StateSpace(growth, growth / 0.25, 1))


def unstable_difference_equation():
    return sampled(blocks.DiscreteTransferFunction([1], [1, -1.25], period=1), blocks.Gain(1))


@pytest.mark.parametrize("model", [unstable_plant, unstable_difference_equation])
def test_loss_thresholds_are_the_known_ones(model):
    loop = sampled_loop(model(), "u", params={"K": 1.25})
    assert loop.loss_threshold("zero") == pytest.approx(0.64)
    assert loop.loss_threshold("hold") == pytest.approx(0.228571, abs=1e-6)
    assert loop.mean_square_radius(0.5, "zero") == pytest.approx(0.5 * 1.25**2)
    assert loop.mean_square_radius(0.228) < 1 < loop.mean_square_radius(0.229)


def test_loss_with_delay_agrees_with_matrices_written_by_hand():
    loop = sampled_loop(sampled(blocks.Integrator()), "u", params={"K": 0.8})
    arrives, held = np.array([[1 - 0.8 * 0.7, 0.3], [-0.8, 0]]), np.array([[1, 1], [0, 1]])

    def radius(loss):
        moments = (1 - loss) * np.kron(arrives, arrives) + loss * np.kron(held, held)
        return np.abs(np.linalg.eigvals(moments)).max()

    assert loop.mean_square_radius(0.2, delay=0.3) == pytest.approx(radius(0.2))
    assert radius(loop.loss_threshold(delay=0.3)) == pytest.approx(1)
    assert loop.loss_threshold(delay=5) == 0


def test_states_outside_the_loop_do_not_count():
    m = sampled(blocks.Integrator())
    m.connect(1, m.add("clock", blocks.Integrator()))
    m.add("ticks", blocks.Counter(period=1))
    assert sampled_loop(m, "u", params={"K": 0.5}).spectral_radius() == pytest.approx(0.5)


def test_loop_that_is_cut_is_not_called_stable():
    loop = sampled_loop(unstable_plant(), "u", params={"K": 0})
    assert loop.spectral_radius() == pytest.approx(1.25)
    m = sampled(blocks.Integrator(x0=-5), blocks.DiscretePID(0.5, upper=1, period=1))
    with pytest.raises(AnalysisError, match=r"no gain.*at=equilibrium"):
        sampled_loop(m, "u")
    assert sampled_loop(m, "u", at={"y": 0}).spectral_radius() == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: sampled_loop(m, "y"), "not a held signal"),
        (lambda m: sampled_loop(m, "other"), "in no loop"),
        (lambda m: sampled_loop(m, "u").spectral_radius(-1), "0 or more"),
        (lambda m: sampled_loop(m, "u").spectral_radius(1e9), "The limit is 1,000"),
        (lambda m: sampled_loop(m, "u").mean_square_radius(2), "from 0 to 1"),
        (lambda m: sampled_loop(m, "u").loss_threshold("held"), "Did you mean 'hold'"),
    ],
)
def test_mistakes_are_explained(call, message):
    m = sampled(blocks.Integrator())
    m.connect(1, m.add("other", blocks.SampleHold(1)))
    with pytest.raises(ss.SymsimError, match=message):
        call(m)

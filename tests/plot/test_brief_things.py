"""Plots show what is briefer than a pixel, or than the time between two reported values."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest

import symsim as ss
from symsim import blocks, networks


@pytest.fixture(autouse=True)
def _closed():
    yield
    plt.close("all")


def marks(ax, row):
    """The number of separate coloured stretches along a row, in the picture itself."""
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3].astype(int)
    is_coloured = np.ptp(pixels[int(ax.transData.transform((0, row - 0.2))[1])], axis=1) > 40
    return np.count_nonzero(np.diff(is_coloured.astype(int)) == 1)


def test_every_short_job_has_a_mark():
    m = ss.Model()
    cpu = m.add("cpu", ss.Kernel())

    @cpu.task(period=0.01)
    def short(rt):
        yield rt.execute(1e-5)

    @cpu.task(period=0.03, offset=0.005)
    def instant(rt):
        pass

    ax = m.compile(jit=False).run(0.149).plot_schedule()
    assert (marks(ax, 0), marks(ax, 1)) == (15, 5)
    assert "drawn wider" in ax.get_xlabel()


def test_every_short_frame_has_a_mark():
    m = ss.Model()
    bus, receive = m.add("bus", networks.CAN(1e7)), m.add("receive", networks.Receive())
    bus.attach(send := m.add("send", networks.Send(receive, period=0.01)), receive)
    m.connect(1.0, send)
    ax = m.compile(jit=False).run(0.149).plot_schedule()
    assert marks(ax, len(ax.get_yticks()) - 1) == 15


@pytest.fixture(scope="module")
def chopper():
    m = ss.Model("chopper")
    current = m.add("current", blocks.TransferFunction([1], [1e-3, 1]))
    m.connect(24 + m.add("pwm", blocks.Square(1e-4, amplitude=24)), current)
    u = m.add("u", blocks.DiscretePID(2, 300, period=2e-5))
    y = m.add("y", blocks.TransferFunction([1], [0.01, 1]))
    m.connect(m.add("wanted", blocks.Step(at=0.01)) - y, u)
    m.connect(u, y)
    m.when("end", ss.rises(ss.t - 0.09995), stop=True)
    return m.compile().run(0.1)


def test_ripple_between_the_reported_times_is_shaded(chopper):
    ax = chopper.plot("current")
    t, height = ax.collections[0].get_paths()[0].vertices.T
    assert np.ptp(chopper["current"][500:-1]) < 1e-3
    assert np.ptp(height[t > 0.05]) == pytest.approx(48 * np.tanh(0.025), rel=0.01)
    assert "between the reported times" in ax.get_xlabel()


def test_loop_that_is_sampled_fast_is_a_plain_line(chopper):
    ax = chopper.plot("wanted", "u", "y")
    assert (len(ax.collections), ax.get_xlabel()) == (0, "time [s]")


def test_result_without_its_model_says_what_it_may_hide(chopper):
    assert "may be hidden" in pickle.loads(pickle.dumps(chopper)).plot("current").get_xlabel()

"""The margins of a motor drive's own code, against runs of that code."""

import runpy

import numpy as np
import pytest

from symsim.analysis import equilibrium, loop_gain
from tests import ROOT


@pytest.fixture(scope="module")
def drive():
    m = runpy.run_path(str(ROOT / "examples/motor_drive.py"))["m"]
    return m, m.compile(), equilibrium(m, drifting=["angle"])


def test_drive_turns_at_the_speed_that_is_wanted(drive):
    _, sim, turning = drive
    current = (0.1 + 1e-4 * 150) / (1.5 * 4 * 0.02)
    expected = {"speed": 150, "i_d": 0, "i_q": current, "cpu.v_q": 0.5 * current + 600 * 0.02}
    assert {name: turning[name] for name in expected} == pytest.approx(expected, abs=1e-7)
    jobs = sim.run(1e-3).jobs.query("task == 'regulate'")
    assert jobs[["start", "finish"]].iloc[0].tolist() == pytest.approx([30e-6, 240e-6])


@pytest.mark.parametrize(
    ("signal", "gain", "current", "stop"),
    [
        ("cpu.v_d", "gain_d", "i_d", 0.6),
        ("cpu.v_q", "gain_q", "i_q", 0.6),
        ("cpu.i_ref", "gain_speed", "i_q", 4.0),
    ],
)
def test_drive_turns_unstable_at_the_gain_margin(drive, signal, gain, current, stop):
    m, sim, turning = drive
    margin = loop_gain(m, signal, at=turning).margins.gain
    times = np.linspace(0.95 * stop, stop, 1000)
    below, above = (
        np.ptp(sim.run(stop, times=times, params={gain: share * margin}, record=[current])[current])
        for share in (0.99, 1.01)
    )
    # The steps of the encoder keep a stable loop ringing. An unstable one swings to its limits.
    assert below < 1.5 < 5 < above

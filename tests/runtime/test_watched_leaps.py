"""Leaps over the intervals in which a bound shows that no crossing or peak can lie."""

import functools
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import symsim as ss
from symsim import blocks
from symsim.runtime.events import scan


def control(rt, y, u, gain, delay):
    out = gain * (1 - rt.read(y))
    yield rt.execute(delay)
    rt.write(u, out)


@functools.cache
def loop(solver="auto", jit=False, watches_command=False):
    """A resonance that can turn and cross a level twice within one period of its controller."""
    m = ss.Model("resonant")
    w, level, h = m.param("w", 5.0), m.param("level", 0.5), m.param("h", 0.1)
    y = m.add("y", blocks.TransferFunction([w**2], [1, 0.5 * w, w**2]))
    cpu = m.add("cpu", ss.Kernel())
    m.connect(u := cpu.output("u"), y)
    cpu.task(period=h, args={"y": y, "u": u, "gain": m.param("K", 0.5), "delay": h / 4})(control)
    m.metric("dip", ss.minimum(y + 0.01 * ss.t, after=1.0))
    m.require("low", ss.always(y < level))
    m.require("brief", ss.at_most(y > level, seconds=0.01))
    m.require("back", ss.whenever(y > level, y < 0.9 * level, within=0.1, after=0.5))
    if watches_command:
        m.require("gentle", ss.always(u > 0.27))
    return m.compile(solver, jit=jit)


def random_cases(count):
    rng = np.random.default_rng(count)
    cases = {"w": rng.uniform(3, 8, count), "K": rng.uniform(0.4, 0.7, count)}
    return pd.DataFrame(cases | {"h": rng.choice([0.05, 0.1], count)})


@pytest.mark.parametrize("watches_command", [False, True])
def test_leaps_miss_no_peak_and_no_crossing_that_a_stepping_solver_finds(watches_command):
    leaping, stepping = (loop(solver, False, watches_command) for solver in ("auto", "dop853"))
    for case in random_cases(2 + watches_command).to_dict("records")[:2]:
        peak = 0.5 - leaping.run(2.0, params=case, times=[0]).requirements["margin"]["low"]
        case["level"] = peak - 1e-5  # So that it is crossed twice in a few milliseconds.
        ours = leaping.run(2.0, params=case, times=[0])
        theirs = stepping.run(2.0, params=case, times=[0], rtol=1e-10)
        assert ours.requirements["margin"]["brief"] < 0.01
        pd.testing.assert_frame_equal(ours.requirements, theirs.requirements, rtol=0, atol=1e-7)
        assert ours.metrics == pytest.approx(theirs.metrics, abs=1e-8)


def test_most_intervals_need_no_scan():
    with mock.patch.object(scan, "_longest_interval", wraps=scan._longest_interval) as probes:
        r = loop().run(5.0, params={"h": 0.02, "level": 0.45}, times=[0])
    assert r.steps >= 500 and probes.call_count < 100


def test_lanes_reports_and_pauses_change_no_bit(tmp_path):
    sim, cases = loop(jit=True), random_cases(40).assign(level=np.linspace(0.35, 0.6, 40))
    ds = sim.sweep(3.0, cases=cases)
    assert 0 < ss.passed(ds).sum() < 40
    for k, case in enumerate(cases.to_dict("records")):
        results = [sim.run(3.0, params=case, every=0.013)]
        if k % 8 == 0:
            run = sim.start(params=case)
            run.advance(0.3 + k / 20)
            run.save(tmp_path / "run.json")
            run = sim.restore(tmp_path / "run.json")
            run.advance(3.0)
            results.append(run.result())
        for r in results:
            assert r.metrics["dip"] == ds["dip"][k]
            for name, _, *figures in r.requirements.itertuples():
                np.testing.assert_array_equal(figures, [ds[name][k], ds[f"{name}.failed_at"][k]])

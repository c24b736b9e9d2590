"""Sensitivities and fits of loops that go through tasks."""

import numpy as np
import pytest

import symsim as ss
from symsim import blocks
from symsim.analysis import (
    AnalysisError,
    fit,
    linearise,
    sensitivities,
)
from tests.analysis.task_loops import (
    Z,
    integrating,
    proportional,
    response,
)


def with_transient():
    m, cpu, u, y = proportional()

    @cpu.task(releases=[0.01])
    def boot(rt):
        yield rt.execute(0.22)

    m.metric("cost", ss.integral((1 - y) ** 2 + u**2))
    return m.compile(jit=False)


def test_sensitivities_follow_the_start_of_the_schedule():
    sim, given = with_transient(), {"every": 0.05, "params": {"work": 0.04}}
    found = sensitivities(sim, 0.8, "K", **given)
    near = sensitivities(sim, 0.8, "K", method="differences", **given)
    assert found.method == "equations"
    # The first job has read 0, and writes only at 0.26.
    assert found["cpu.u"]["K"][[5, 6]] == pytest.approx([0, near["cpu.u"]["K"][6]])
    for name in ("y", "cpu.u"):
        assert found[name]["K"] == pytest.approx(near[name]["K"], rel=1e-5, abs=1e-9)
    assert found.metrics["cost"]["K"] == pytest.approx(near.metrics["cost"]["K"], rel=1e-5)


def test_fit_uses_the_equations_unless_the_schedule_moves():
    sim, times = with_transient(), np.linspace(0, 0.6, 7)
    data = {"y": sim.run(0.6, times=times, params={"K": 0.7})["y"]}
    found = fit(sim, "K", data, times=times)
    assert (found.method, found.params["K"]) == ("equations", pytest.approx(0.7))
    found = fit(sim, {"work": 0.031}, data, times=times, params={"K": 0.7})
    assert (found.method, found.params["work"]) == ("differences", pytest.approx(0.03, rel=1e-4))


def test_sensitivities_notice_an_event_that_the_equations_of_a_task_miss():
    m = ss.Model()
    cpu, x = m.add("cpu", ss.Kernel()), m.add("x", blocks.Integrator())
    ask, u, K = cpu.output("ask", -1.0), cpu.output("u"), m.param("K", 2.0)
    m.when("asked", ss.rises(ask), {x: K})
    m.connect(0.0, x)

    @cpu.task(period=1.0)
    def control(rt):
        rt.write(ask, 1.0)
        rt.write(u, rt.read(x))

    with pytest.raises(AnalysisError, match="another run than their code"):
        sensitivities(m.compile(jit=False), 0.5, K, record=[u])


def test_state_of_a_task_is_an_output_and_has_sensitivities():
    m, _, plant, u = integrating()
    found = linearise(m, plant, "cpu.control.total", opened=u)
    assert response(found) == pytest.approx(-0.1 * Z / (Z - 1))
    slopes = sensitivities(
        m.compile(jit=False), 0.15, "K", record=["cpu.control.total"], every=0.05
    )
    # At the second job the plant has integrated K for 60 ms.
    assert slopes["cpu.control.total"]["K"] == pytest.approx([0, 0, -0.006, -0.006])

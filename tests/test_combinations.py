"""Features that are tested apart elsewhere, here all in one model."""

import functools

import numpy as np
import pandas as pd
import pytest

import symsim as ss
from symsim import blocks, networks
from tests.mixed import mixed_model
from tests.studied import same_bits


def measure(rt, late):
    y = rt.read(late)
    yield rt.execute(rt.random.uniform(0.001, 0.003))
    rt.send("radio", 2, y, bits=200)


def control(rt, s, gain, u):
    error = 1 - rt.receive("radio").data
    s.total += 0.02 * error
    yield rt.execute(0.004)
    rt.write(u, gain * (error + 2 * s.total))


def wireless_loop():
    """A lag behind a very fast valve, measured late, and controlled over a lossy radio."""
    m = ss.Model("wireless loop")
    valve, level = m.add("valve", blocks.Integrator()), m.add("level", blocks.Integrator())
    late, battery = m.add("late", blocks.Delay(0.05)), m.add("battery", blocks.Battery(5.0))
    sensor = m.add("sensor", ss.Kernel(power=0.5, battery=battery))
    controller = m.add("controller", ss.Kernel())
    radio = m.add("radio", networks.WLAN(loss=m.param("loss", 0.3), retry_limit=1))
    radio.attach(sensor, controller, positions=[(0, 0), (5 + level, 0)])
    u = controller.output("u")
    m.connect(1e6 * (u - valve - valve**3), valve)
    m.connect(valve - level, level)
    m.connect(level, late)
    sensor.task(period=0.02, args={"late": late})(measure)
    args = {"gain": m.param("gain", 2.0), "u": u}
    controller.task(on=radio, state={"total": 0.0}, args=args)(control)
    m.output("y", level)
    m.metric("share lost", radio.loss)
    m.metric("charge", ss.final(battery))
    return m


def assert_is_a_run_of(point, result, signal):
    assert {name: float(point[name]) for name in result.metrics} == dict(result.metrics)
    np.testing.assert_array_equal(point[signal], result[signal][-point.sizes["t"] :])


def test_a_stiff_delayed_wireless_subsystem_is_saved_restored_and_swept_on_dask(client, tmp_path):
    m = ss.Model("plant")
    loop = m.add("loop", wireless_loop())
    m.metric("error", ss.integral((1 - loop) ** 2))
    m.save(tmp_path / "model.json")
    sim = m.compile()
    whole = sim.run(1.0, every=0.05, seed=3)
    assert "rodas5p" in whole.solver
    assert whole.metrics["loop.share lost"] > 0

    run = sim.start(every=0.05, seed=3)
    run.advance(0.4005)  # In the middle of a job.
    run.save(tmp_path / "state.json")
    loaded = ss.Model.load(tmp_path / "model.json", code=[measure, control]).compile()
    later = loaded.restore(tmp_path / "state.json")

    grid = {"loop.gain": [1.0, 2.0, 4.0], "loop.loss": [0.0, 0.3]}
    options = {"grid": grid, "replicas": 3, "record": ["loop.y"], "every": 0.05}
    ds = loaded.sweep(1.0, start=later, executor=client, **options)
    assert (ds["status"] == "ok").all()
    assert len(np.unique(ds["error"])) == 18
    same_bits(ds, sim.sweep(1.0, start=run, **options))

    first, other = ds.isel(replica=0), later.copy()
    other.advance(1.0, params=(changed := {"loop.gain": 4.0, "loop.loss": 0.0}))
    assert_is_a_run_of(first.sel(changed), other.result(), "loop.y")
    later.advance(1.0)
    np.testing.assert_equal(dict(later.result().metrics), dict(whole.metrics))
    np.testing.assert_array_equal(later.result()["loop.y"], whole["loop.y"])
    # New parameters end a step at the pause, and so does a sweep even where they are the old ones.
    unchanged = first.sel({"loop.gain": 2.0, "loop.loss": 0.3})
    np.testing.assert_allclose(unchanged["loop.y"], whole["loop.y"][whole.t > run.t], rtol=1e-7)


@pytest.mark.parametrize("number", range(10))
def test_compiled_equals_uncompiled(number):
    m, options = mixed_model(number), {"every": 0.013, "seed": number}
    a, b = (m.compile(jit=jit).run(0.6, **options) for jit in (True, False))
    assert (list(a), a.solver, list(a.events)) == (list(b), b.solver, list(b.events))
    # Machine code rounds a fused multiply-add once, and Python twice. A stiff state makes other
    # steps of that, so there the two agree only to the solver's tolerance.
    close = functools.partial(
        np.testing.assert_allclose, rtol=0, atol=1e-7 if "fast" in a else 1e-13
    )
    for name in a:
        gain = 3e5 if name == "fast.u" else 1  # Of the stiff state's rate.
        close(a[name] / gain, b[name] / gain, err_msg=name)
    for name in a.metrics:
        close(a.metrics[name], b.metrics[name], err_msg=name)
    for name in a.events:
        close(a.events[name], b.events[name], err_msg=name)
    if "a.misses" in a:
        # Ticks are integers, so schedules are equal. A signal's strength follows a position.
        pd.testing.assert_frame_equal(a.jobs, b.jobs, check_exact=True)
        messages = (r.messages.drop(columns="strength", errors="ignore") for r in (a, b))
        pd.testing.assert_frame_equal(*messages, check_exact=True)


@pytest.mark.parametrize("number", range(10))
def test_a_run_of_a_sweep_is_the_single_run_to_the_bit(number):
    sim, gains = mixed_model(number).compile(), np.random.default_rng(number).uniform(0.2, 3, 3)
    options = {"every": 0.013, "seed": number}
    ds = sim.sweep(1.5, grid={"gain": gains}, replicas=3, record=["x"], threads=2, **options)
    assert (ds["status"] == "ok").all()
    for k, replica in np.ndindex(3, 3):
        single = sim.run(1.5, params={"gain": gains[k]}, replica=replica, **options)
        assert_is_a_run_of(ds.isel(gain=k, replica=replica), single, "x")

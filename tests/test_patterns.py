"""A pattern names many parameters or signals."""

import functools

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import symsim as ss
from symsim import analysis, blocks

CARS = ["car1", "car2", "car10"]
SPEEDS = [f"{car}.v" for car in CARS]


@functools.cache
def fleet():
    """Each speed is exp(-t / tau)."""
    car = ss.Model("car")
    v = car.add("v", blocks.Integrator(1.0))
    car.connect(-v / car.param("tau", 1.0), v)
    car.output("pair", [v, 2 * v])
    m = ss.Model("fleet")
    for name in [*CARS, "van"]:
        m.add(name, car)
    m.output("k*", m.param("a*", 1.0) + m.param("ab", 1.0) * ss.t)
    m.output("kb", ss.t)
    return m.compile(jit=False)


def taus(result, names=SPEEDS):
    return [-1 / np.log(np.asarray(result[name])[..., -1]) for name in names]


def test_run_sets_and_records_all_that_match_and_a_plain_name_wins():
    for params in ({"car*.tau": 2, "car2.tau": 3}, {"car2.tau": 3, "car*.tau": 2}):
        r = fleet().run(1.0, every=1, params=params, record=["car*.v", "v?n.v"])
        assert list(r) == [*SPEEDS, "van.v"]
        assert_allclose(taus(r, r), [2, 3, 2, 1])
    assert [line.get_label() for line in r.plot("car?.v").lines] == SPEEDS[:2]
    plt.close("all")


def test_star_stops_at_a_dot_and_an_index_goes_to_each_name():
    r = fleet().run(0.0, record=["van.*", "car?.pair[1]"])
    assert set(r) == {"van.v", "van.pair", "car1.pair[1]", "car2.pair[1]"}


def test_name_that_is_equal_wins():
    r = fleet().run(1.0, every=1, params={"a*": 5}, record="k*")
    assert (list(r), r["k*"].tolist()) == (["k*"], [5, 6])


def test_paused_run_takes_patterns():
    run = fleet().start(every=0.5, params={"car*.tau": 0.5}, record=["car*.v"])
    run.advance(0.5)
    run.advance(1.0, params={"car?.tau": 0.25})
    assert_allclose(taus(run.result()), [1 / 3, 1 / 3, 1 / 2])


@pytest.mark.parametrize("design", ["grid", "cases"])
def test_swept_pattern_is_one_dimension_and_is_replayed(design, tmp_path):
    study = {design: {"car*.tau": [2.0, 4.0]}, "params": {"car2.tau": 3.0}}
    ds = fleet().sweep(1.0, **study, record=["car*.v"], every=1, store=tmp_path)
    assert_allclose(taus(ds), [[2, 4], [3, 3], [2, 4]])
    at = {"car*.tau": 4.0} if design == "grid" else {"case": 1}
    assert_allclose(taus(fleet().replay(xr.open_zarr(tmp_path), at, every=1)), [4, 3, 4])


def test_swept_name_wins_over_a_fixed_pattern():
    options = {"params": {"car*.tau": 2.0}, "record": ["car*.v"], "every": 1}
    ds = fleet().sweep(1.0, grid={"car2.tau": [3.0]}, **options)
    assert_allclose(taus(ds), [[2], [3], [2]])
    with pytest.raises(ss.OptionError, match=r"'car1\.tau' is swept and also in params="):
        fleet().sweep(1.0, grid={"car?.tau": [3.0]}, **options)


def test_analyses_take_patterns():
    data = {name: [np.exp(-1 / tau)] for name, tau in zip(SPEEDS, [2, 3, 4], strict=True)}
    options = {"times": [1], "signals": "car*.v", "bounds": {"car*.tau": (1, 3.5)}, "sigma": 0.1}
    found = analysis.fit(fleet(), {"car*.tau": 1.5}, data, **options)
    assert found.params == pytest.approx({"car1.tau": 2, "car2.tau": 3, "car10.tau": 3.5}, 1e-4)
    linear = analysis.linearise(fleet(), "car?.v", "car?.v", params={"*.tau": 0.25})
    assert_allclose(linear.poles, -4)
    assert linear.D.shape == (2, 2)


def test_states_of_tasks_match_where_no_signal_does():
    m = ss.Model()

    def count(rt, s):
        s.jobs += 1
        yield rt.execute(0.01)

    for name, period in (("cpu1", 0.3), ("cpu2", 0.6)):
        m.add(name, ss.Kernel()).task(period=period, state={"jobs": 0})(count)
    r = m.compile(jit=False).run(1.0, record=["cpu*.count.jobs"])
    assert {name: r[name][-1] for name in r} == {"cpu1.count.jobs": 4, "cpu2.count.jobs": 2}


def test_pattern_that_matches_nothing_is_refused():
    with pytest.raises(ss.UnknownNameError, match=r"No parameter matches 'car\*\.tao'.*\.tau'"):
        fleet().run(1.0, params={"car*.tao": 1})
    with pytest.raises(ss.UnknownNameError, match=r"No signal matches 'bus\*'"):
        fleet().run(1.0, record=["bus*"])

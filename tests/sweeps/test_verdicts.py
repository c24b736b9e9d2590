"""Which runs of a study pass, and the searches for the worst one and for the boundary."""

import functools
import math

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp
import xarray as xr
from scipy import stats

import symsim as ss
from symsim import analysis, blocks
from tests.studied import same_bits

pytestmark = pytest.mark.filterwarnings("ignore:.*runs failed")
GRID = {"a": [-1.0, 0.5, 1.5, 3.0], "b": [0.0, 1.0]}


@functools.cache
def ramp():
    """x = (sqrt(a) + b) t, which fails as a run where a < 0."""
    m = ss.Model("ramp")
    x = m.add("x", blocks.Integrator())
    m.connect(sp.sqrt(m.param("a", 1.0)) + m.param("b", 0.0), x)
    m.require("m/s", ss.always(x < 2))
    m.require("far", ss.final(x) > 1)
    m.metric("end", ss.final(x))
    return m.compile(jit=False)


@functools.cache
def landscape():
    """Requirements on parameters and one draw alone, so that a run costs next to nothing."""
    m = ss.Model("landscape")
    a, b, n = m.param("a", 0.0), m.param("b", 0.0), m.param("n", 0, dtype=int)
    draw = m.add("draw", blocks.WhiteNoise(10.0, period=10.0))
    m.metric("drawn", ss.final(draw))
    m.require("well", 2 * sp.exp(-30 * ((a - 0.3) ** 2 + (b - 0.8) ** 2)) + a / 4 < 1)
    m.require("root", sp.sqrt(a + 1) < 9)
    m.require("wave", sp.cos(a) > 0)
    m.require("few", n**2 < 200)
    m.require("noisy", ss.final(draw) < a)
    return m.compile(jit=False)


def test_passed_and_worst_in_memory_and_from_a_store(tmp_path):
    ds = ramp().sweep(1.0, grid=GRID, store=tmp_path / "study.zarr")
    end = np.array([[math.nan] * 2, *(math.sqrt(a) + np.array(GRID["b"]) for a in GRID["a"][1:])])
    np.testing.assert_allclose(ds["m/s"], 2 - end)
    np.testing.assert_allclose(ds["m/s.failed_at"], np.where(end > 2, 2 / end, np.nan))
    for study in (
        ds,
        xr.open_zarr(tmp_path / "study.zarr"),
    ):
        np.testing.assert_array_equal(ss.passed(study), (end > 1) & (end < 2))
        np.testing.assert_array_equal(ss.passed(study, "m/s"), end < 2)
        assert ss.worst(study, "far")["status"] == "not a number"
        sound = study.isel(a=slice(1, None))
        for name, at in (("m/s", (3, 1)), ("far", (0.5, 0)), ("end", (3, 1))):
            assert (ss.worst(sound, name)["a"], ss.worst(sound, name)["b"]) == at
        assert not ss.passed(ss.worst(sound))
    r = ramp().replay(ss.worst(ds.sel(a=[0.5, 3.0]), "m/s"))
    assert r.requirements["margin"]["m/s"] == ds["m/s"].min()
    with pytest.raises(ss.UnknownNameError, match="far"):
        ss.passed(ds, "fat")
    with pytest.raises(ss.OptionError, match="lost the margin of 'far'"):
        ss.passed(ds.drop_vars("far"))


def test_a_cluster_gives_the_same_verdicts(client):
    remote = ramp().sweep(1.0, grid=GRID, executor=client)
    same_bits(remote, local := ramp().sweep(1.0, grid=GRID))
    assert ss.passed(remote).equals(ss.passed(local))


def test_the_share_that_passes_has_the_exact_interval():
    ds = landscape().sweep(1.0, grid={"a": [-2.0, 0.5]}, replicas=40)
    summary, hits = ss.summarise(ds, "noisy").sel(a=0.5), int((ds["drawn"][1] < 0.5).sum())
    expected = hits / 40, *stats.binomtest(hits, 40).proportion_ci()
    assert [summary[f"passed{end}"] for end in ("", "_low", "_high")] == pytest.approx(expected)
    assert ss.summarise(ds)["passed"].values.tolist() == [0, hits / 40]


def test_runs_that_never_settle_count_as_failed_and_are_the_worst():
    m = ss.Model()
    y = m.add("y", blocks.TransferFunction([1], [m.param("tau", 1.0), 1]))
    m.connect(1.0, y)
    m.metric("settling", analysis.settling_time(y, 1.0))
    ds = m.compile(jit=False).sweep(10.0, cases={"tau": [1.0, 2.0, 5.0, 0.5]})
    assert ss.passed(ds).values.tolist() == [True, True, False, True]
    assert ss.worst(ds, "settling")["tau"] == 5
    assert ss.summarise(ds, "settling")["failed"] == 0.25
    assert ss.summarise(ds, "settling", failed="omit")["mean"] == pytest.approx(
        3.5 / 3 * math.log(50)
    )
    assert ss.summarise(ds, "settling", failed=np.inf)["quantiles"][1] == pytest.approx(
        1.5 * math.log(50)
    )


def test_maps_draw_the_boundary_between_the_cells():
    ds = ramp().sweep(1.0, grid={"a": [1.0, 2.0, 5.0], "b": [0.25, 0.75]})
    expected = {((1.5, 0.5), (1.5, 1.0)), ((3.5, 0.0), (3.5, 0.5)), ((1.5, 0.5), (3.5, 0.5))}
    for ax in (ss.plot_heatmap(ds, "m/s"), ss.plot_stability(ds)):
        assert {tuple(map(tuple, line)) for line in ax.collections[-1].get_segments()} == expected
    table = ramp().sweep(1.0, cases={"a": [1.0, 5.0], "b": [0.25, 0.75]})
    assert ss.plot_heatmap(table, "end").collections[-1].get_offsets().tolist() == [[1.0, 0.25]]
    plt.close("all")


def test_falsify_finds_a_narrow_well_away_from_the_slope():
    sim, bounds = landscape(), {"a": (0, 1), "b": (0, 1)}
    found = analysis.falsify(sim, "well", 1.0, bounds=bounds, runs=512)
    # The slope moves the least value by 1 / 480, and lowers it by 1 / 3840.
    assert found.params == pytest.approx({"a": 0.3 + 1 / 480, "b": 0.8}, abs=5e-3)
    assert found.margin == pytest.approx(-1.075 - 1 / 3840, abs=1e-3)
    assert found.falsified and found.runs <= 512 and "no proof" in repr(found)
    assert found.result.requirements["margin"]["well"] == found.margin


def test_falsify_tries_corners_whole_numbers_and_seeds_and_stops_at_nan():
    sim = landscape()
    sound = analysis.falsify(sim, "few", 1.0, bounds={"n": (-3, 9)}, runs=32)
    assert (sound.params, sound.margin, sound.falsified) == ({"n": 9}, 119, False)
    assert "No run was found" in repr(sound)
    drawn = sim.sweep(1.0, replicas=30, seed=3)["drawn"].values
    unlucky = analysis.falsify(sim, "noisy", 1.0, replicas=30, seed=3)
    assert (unlucky.replica, unlucky.margin) == (drawn.argmax(), -drawn.max())
    assert sim.replay(unlucky.run).metrics["drawn"] == drawn.max()
    undefined = analysis.falsify(sim, "root", 1.0, bounds={"a": (-2, 1)}, replicas=2, runs=320)
    assert undefined.falsified and math.isnan(undefined.margin) and undefined.runs == 32


def test_threshold_is_the_lowest_change_and_says_that_there_are_more():
    edge = analysis.threshold(landscape(), "wave", 1.0, bounds={"a": (0, 6)})
    assert edge.interval[0] == edge.params["a"] < math.pi / 2 < edge.interval[1]
    assert np.ptp(edge.interval) <= 6e-7 and (edge.holds, edge.changes) == ("below", 2)
    assert edge.result.requirements["passed"]["wave"] and "no proof" in repr(edge)
    edge = analysis.threshold(landscape(), "few", 1.0, bounds={"n": (-500, 0)})
    assert (edge.params, edge.interval, edge.holds) == ({"n": -14}, (-15, -14), "above")


def test_threshold_with_replicas_is_a_quantile_with_its_order_statistics():
    sim, options = landscape(), {"bounds": {"a": (-4, 4)}, "replicas": 20}
    drawn = np.sort(sim.sweep(1.0, replicas=20)["drawn"].values)
    edge = analysis.threshold(sim, "noisy", 1.0, share=0.5, **options)
    # The textbook interval for the median of 20 is from the 6th value to the 15th.
    assert (edge.params["a"], *edge.interval) == pytest.approx(drawn[[9, 5, 14]], abs=8e-3)
    edge = analysis.threshold(sim, "noisy", 1.0, bounds={"a": (-4, 4)}, replicas=2, tolerance=1.0)
    assert edge.params["a"] < edge.interval[1] == math.inf  # Two runs cannot vouch for 95%.


@pytest.mark.parametrize(
    ("search", "name", "options", "message"),
    [
        (analysis.threshold, "wave", {"bounds": {"a": (0, 1)}}, "at all of 32 .* does not change"),
        (analysis.threshold, "wave", {"bounds": {"a": (2, 3)}}, "at none of 32"),
        (analysis.threshold, "wave", {"bounds": {"a": (0, 1), "b": (0, 1)}}, "one parameter"),
        (analysis.threshold, "wave", {"bounds": {"a": (0, 2)}, "share": 95}, "share is 95"),
        (analysis.falsify, "wave", {}, "nothing to search"),
        (analysis.falsify, "drawn", {"replicas": 2}, "No requirement"),
        (analysis.falsify, "wave", {"bounds": {"a": (1, 0)}}, "leave no room"),
        (analysis.falsify, "wave", {"bounds": {"a": (0, math.inf)}}, "bound of 'a'"),
        (analysis.falsify, "wave", {"bounds": {"a": 1}}, "lowest, highest"),
        (analysis.falsify, "wave", {"bounds": {"c": (0, 1)}}, "No parameter"),
        (analysis.falsify, "wave", {"replicas": 2, "store": "x"}, "No option"),
    ],
)
def test_searches_refuse_what_has_no_answer(search, name, options, message):
    with pytest.raises(ss.SymsimError, match=message):
        search(landscape(), name, 1.0, **options)

"""Designs, statistics, replays and plots."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from SALib import ProblemSpec
from SALib.analyze import sobol
from scipy import stats

import symsim as ss
from symsim import blocks
from symsim.host.build import Build
from tests.studied import runaway, runaway_simulator, sampled_loop

pytestmark = pytest.mark.filterwarnings("ignore:.*runs failed")


@pytest.fixture
def sim():
    yield runaway_simulator()
    plt.close("all")


def made_up(values, failed=False, dims=("k", "replica")):
    values = np.array(values, float)
    status = np.where(np.broadcast_to(failed, values.shape), "diverged", "ok").astype(object)
    values[status != "ok"] = np.nan
    return xr.Dataset({"y": (dims, values), "status": (dims, status)})


@pytest.mark.parametrize("method", ["sobol", "latin", "random"])
def test_samples_follow_their_distributions_and_their_seed(method):
    laws = {"a": stats.norm(2, 3), "b": stats.loguniform(1, 100), "c": stats.Uniform(a=1, b=2)}
    cases = ss.sample(laws | {"n": stats.randint(1, 4), "p": ["rm", "edf"]}, 1024, method=method)
    for name, law in laws.items():
        assert stats.kstest(cases[name], law.cdf).pvalue > 0.01
        strata = np.unique(np.floor(1024 * law.cdf(cases[name].to_numpy())))
        assert (len(strata) == 1024) == (method != "random")
    assert set(cases["n"]) == {1, 2, 3} and set(cases["p"]) == {"rm", "edf"}
    assert abs(np.corrcoef(cases["a"], cases["c"])[0, 1]) < 0.1
    same, again, other = (ss.sample(laws, 8, method=method, seed=seed) for seed in (1, 1, 2))
    assert same.equals(again) and not same.equals(other)


def test_salib_samples_give_the_indices_of_ishigami():
    m = ss.Model()
    x1, x2, x3 = (m.param(name, 0) for name in ("x1", "x2", "x3"))
    m.metric("y", ss.final(sp.sin(x1) * (1 + 0.1 * x3**4) + 7 * sp.sin(x2) ** 2))
    sim = m.compile()
    problem = ProblemSpec({"names": ["x1", "x2", "x3"], "bounds": [[-np.pi, np.pi]] * 3})
    samples = problem.sample_sobol(4096, seed=1).samples
    ds = sim.sweep(0, cases=(dict(problem), samples))
    indices = sobol.analyze(problem, ds["y"].values, num_resamples=2, seed=1)
    assert indices["S1"] == approx([0.3139, 0.4424, 0], abs=0.01)
    assert ds.equals(sim.sweep(0, cases=problem))
    assert ds.equals(sim.sweep(0, cases=(["x1", "x2", "x3"], samples)))
    assert list(ss.sample({x2: stats.norm()}, 2)) == ["x2"]


BAD_DESIGNS = {
    "has no runs": {"grid": {}},
    r"no runs: 'x.x0' is given as \[\]": {"grid": {"k": [1], "x.x0": np.zeros(0)}},
    "No parameter named 'kk'.*Did you mean 'k'": {"grid": {"kk": [1]}},
    r"1,000,000,000,000,000 runs would take 1.6e\+07 GB": {
        "grid": {"k": np.ones(10**5), "x.x0": np.ones(10**5)},
        "replicas": 10**5,
    },
    "100,000,000,000,000,000,000 runs": {"grid": {"k": range(10**20)}},
    "columns have no names": {"cases": np.ones((3, 2))},
    r"samples of shape \(3, 2\)": {"cases": (["k"], np.ones((3, 2)))},
    "two columns of one name": {"cases": (["k", "k"], np.ones((3, 2)))},
}


@pytest.mark.parametrize(("words", "design"), BAD_DESIGNS.items(), ids=BAD_DESIGNS)
def test_bad_design_is_refused_before_anything_is_compiled(sim, words, design, monkeypatch):
    monkeypatch.setattr(sim._compiled, "_variant", None)
    monkeypatch.setattr(Build, "borrow", None)
    with pytest.raises(ss.SymsimError, match=words):
        sim.sweep(1.0, **design)


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("such as scipy.stats.uniform", ({"a": [0, 1]}, 8)),
        ("such as scipy.stats.uniform", ({"a": stats.beta}, 8)),
        ("one real number", ({"a": stats.norm(0, -1)}, 8)),
        ("1,000,000,000,000 cases", ({"a": stats.norm()}, 10**12)),
        ("n is 0", ({"a": stats.norm()}, 0)),
    ],
)
def test_bad_sample_is_refused(words, arguments):
    with pytest.raises(ss.OptionError, match=words):
        ss.sample(*arguments)


@pytest.mark.parametrize("seed", range(5))
def test_statistics_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(8, 200)
    values, lost = rng.lognormal(size=(3, count)), rng.random((3, count)) < [[0], [0.1], [0.4]]
    s = ss.summarise(made_up(values, lost), "y", failed="omit", confidence=0.9)
    for k in range(3):
        own, kept = s.isel(k=k), values[k][~lost[k]]
        share = stats.binomtest(lost[k].sum(), count).proportion_ci(0.9)
        for name in ("failed", "diverged"):
            found = [own[name + end].item() for end in ("", "_low", "_high")]
            assert found == approx([lost[k].mean(), *share])
        interval = stats.ttest_1samp(kept, 0).confidence_interval(0.9)
        found = [own[name].item() for name in ("runs", "mean", "std", "mean_low", "mean_high")]
        assert found == approx([count, kept.mean(), kept.std(ddof=1), *interval])
        for q in (0.05, 0.5, 0.95):
            low, high = stats.quantile_test(kept, p=q).confidence_interval(0.9)
            expected = np.quantile(kept, q), np.fmax(low, -np.inf), np.fmin(high, np.inf)
            found = [own[f"quantiles{end}"].sel(quantile=q).item() for end in ("", "_low", "_high")]
            assert found == approx(expected)


def test_failed_runs_leave_a_mean_only_on_request():
    ds = made_up([[1, 2, 3, 4, 5]] * 3, [[0] * 5, [0, 0, 0, 0, 1], [1] * 5])
    for failed, means, medians in [
        ("nan", [3, np.nan, np.nan], [3, np.nan, np.nan]),
        ("omit", [3, 2.5, np.nan], [3, 2.5, np.nan]),
        (10, [3, 4, 10], [3, 3, 10]),
        (np.inf, [3, np.inf, np.inf], [3, 3, np.inf]),
    ]:
        s = ss.summarise(ds, "y", failed=failed)
        assert_array_equal(s["mean"], means)
        assert_array_equal(s["quantiles"].sel(quantile=0.5), medians)
        assert_array_equal(s["failed"], [0, 0.2, 1])
    assert ss.summarise(ds, also_failed=ds["y"] > 3)["failed"].values.tolist() == [0.4, 0.4, 1]
    assert ss.summarise(ds, over=["k", "replica"])["failed"] == 0.4
    ds["status"][0, :2], ds["y"][0, :2] = "not run", np.nan
    first = ss.summarise(ds, "y").isel(k=0)
    assert (first["runs"], first["failed"], first["mean"]) == (3, 0, 4)


def test_sweep_warns_where_only_some_replicas_fail(sim, recwarn):
    sim.sweep(1.0, grid={"x0": [0, 100]}, params={"c": 0.1}, replicas=8)
    assert not recwarn
    with pytest.warns(UserWarning, match=r"of 200 runs failed.*ss\.summarise") as caught:
        sim.sweep(2.0, params={"c": 1.5}, replicas=200)
    assert caught[0].filename == __file__


def test_intervals_of_a_recorded_signal_cover_its_true_mean(sim):
    ds = sim.sweep(1.0, replicas=40_000, params={"x0": 1}, record=["x"], times=[0.5, 1])
    groups = ds.coarsen(replica=20).construct(replica=("group", "member"))
    s = ss.summarise(groups, "x", over="member", quantiles=[0.5])
    true = np.exp(-ds["t"])
    assert_allclose(
        ((s["mean_low"] < true) & (true < s["mean_high"])).mean("group"), 0.95, atol=0.02
    )
    assert ((s["quantiles_low"] < true) & (true < s["quantiles_high"])).mean() > 0.94


def test_run_that_stops_early_keeps_its_metrics_and_can_count_as_failed():
    m = ss.Model()
    x = m.add("x", blocks.Integrator(1.0))
    m.connect(m.param("a", 1.0) * x, x)
    escape = m.when("escape", ss.rises(x - 100), stop=True)
    m.metric("escaped", ss.final(escape.count))
    m.metric("lasted", ss.final(ss.t))
    sim, a = m.compile(), np.linspace(0.25, 2, 8)
    ds = sim.sweep(5.0, cases={"a": a}, record=["x"], times=[1, 5])
    assert_allclose(ds["lasted"], np.minimum(np.log(100) / a, 5))
    assert_array_equal(ds["x"].sel(t=5).isnull(), a > 0.93)
    assert ss.summarise(ds, also_failed=ds["escaped"] > 0)["failed"] == 5 / 8
    assert sim.replay(ds, {"case": 7}).t[-1] == approx(np.log(100) / 2)


def test_any_run_replays_to_the_same_bits(sim, recwarn):
    options = {"params": {"q": 0.5}, "seed": 9, "rtol": 1e-5, "max_step": 0.003}
    ds = sim.sweep(1.0, grid={"k": np.linspace(0, 1, 11), "c": [0.1]}, replicas=5, **options)
    r = sim.replay(ds, {"k": 0.3, "replica": 4}, every=0.01)
    assert len(r["x"]) == 101 and r["x"][-1] == ds["end"][3, 0, 4]
    worst = ds.isel(ds["energy"].argmax(...))
    assert sim.replay(worst).metrics["energy"] == ds["energy"].max()
    assert sim.replay(worst, params={"q": 0}).metrics["energy"] == 0
    cases = ss.sample({"k": stats.uniform(), "x0": stats.norm()}, 8)
    table = sim.sweep(1.0, cases=cases).sortby("k")
    assert sim.replay(table, {"case": 2}).metrics["end"] == table["end"][2]
    assert not recwarn


def test_replay_has_the_jobs_and_takes_policies_and_arrays():
    m = sampled_loop()
    m.metric("sum", ss.final(m.param("v", [0.0, 0.0]) @ np.ones(2)))
    sim = m.compile()
    ds = sim.sweep(0.1, grid={"policy": ["rm", "edf"], "v": [[1, 2], [3, 4]]}, replicas=2)
    r = sim.replay(ds, {"policy": "edf", "v": 1, "replica": 1})
    assert r.metrics == {"cost": ds["cost"][1, 1, 1], "sum": 7}
    assert (r.params["policy"], len(r.jobs)) == ("edf", 11)


def test_replay_explains_a_failure_and_notices_another_model(sim):
    ds = sim.sweep(1.0, grid={"x0": [0, 9]}, params={"c": 1}, replicas=2)
    with pytest.raises(ss.SimulationError, match=r"'x.*grows without bound"):
        sim.replay(ds, {"x0": 9, "replica": 0})
    with pytest.warns(UserWarning, match="differs from the study: 'end' was"):
        runaway().compile("dop853").replay(ds, {"x0": 0, "replica": 0})
    for words, study, at in [
        ("Give a value for 'replica'", ds, {"x0": 0}),
        ("no run with x0 = 8.*nearest is 9", ds, {"x0": 8}),
        ("No dimension named 'k'", ds, {"k": 1}),
        ("lost its coordinate 'x0'", ds.sel(x0=0, drop=True), {"replica": 0}),
        ("DataArray that no sweep returned", ds["end"], {}),
    ]:
        with pytest.raises(ss.SymsimError, match=words):
            sim.replay(study, at)


def test_band_shows_the_quantiles_and_marks_failures(sim):
    values = np.arange(101) * np.array([[3], [1], [2]])
    ds = made_up(values, values == 200).assign_coords(k=[3, 1, 2])
    given = plt.subplots()[1]
    ax = ss.plot_band(ds, "y", ax=given)
    line, crosses = ax.lines
    assert ax is given and (ax.get_xlabel(), ax.get_ylabel()) == ("k", "y")
    assert_array_equal(line.get_xydata(), [[1, 50], [2, np.nan], [3, 150]])
    assert list(crosses.get_xdata()) == [2]
    assert ax.get_legend().texts[-1].get_text() == "up to 0.99% of runs failed"
    ax = ss.plot_band(ds, "y", failed=np.inf, band=(0.1, 0.9))
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1].round(9)) == {
        10,
        20,
        30,
        90,
        180,
        270,
    }

    ds = sim.sweep(1.0, grid={"k": [1, 2]}, replicas=9, record=["x"], every=0.1)
    ax = ss.plot_band(ds, "x", band="mean")
    assert [text.get_text() for text in ax.get_legend().texts] == ["k = 1", "k = 2"]
    assert ax.get_xlabel() == "time [s]"
    assert_allclose(ax.lines[1].get_ydata(), ds["x"][1].mean("replica"))
    assert_array_equal(
        ss.plot_band(ds.isel(replica=3), "end").lines[0].get_ydata(), ds["end"][:, 3]
    )


def test_maps_put_each_value_at_its_parameters(sim):
    """x' = c x**2 - k x from 1 escapes where c > k."""
    grid = {"k": np.linspace(2, 1, 6), "c": np.geomspace(0.3, 4, 7)}
    ds = sim.sweep(20.0, grid=grid, params={"q": 0, "x0": 1})
    ax = ss.plot_stability(ds)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_yscale()) == ("k", "c", "log")
    assert_array_equal(ax.collections[0].get_array(), grid["c"][:, None] > grid["k"][::-1])
    ax.plot([0, 10], [0.1, 10])
    assert ax.get_xlim() == approx((0.9, 2.1))
    assert ss.plot_stability(ds, ds["energy"] > 0).collections[0].get_array().all()

    ax = ss.plot_heatmap(ds, "energy", x="c", log=True)
    cells, hatching = ax.collections
    assert_array_equal(cells.get_array().filled(np.nan), ds["energy"][::-1])
    assert len(hatching.get_paths()) == 6 and cells.colorbar.ax.get_ylabel() == "energy"

    cases = ss.sample({"k": stats.uniform(1, 1), "c": stats.uniform(0, 3)}, 16)
    dots = ss.plot_stability(sim.sweep(20.0, cases=cases, params={"q": 0, "x0": 1})).collections[0]
    assert_array_equal(dots.get_offsets(), cases)
    assert_array_equal(dots.get_array(), cases["c"] > cases["k"])


def test_what_cannot_be_summarised_or_drawn_is_refused(sim):
    ds = sim.sweep(0.1, grid={"k": range(13), "c": [0, 1], "q": [1, 2]}, replicas=2)
    for words, call in [
        ("Choose a value of 'q'", lambda: ss.plot_heatmap(ds, "end")),
        ("needs two swept", lambda: ss.plot_stability(ds.isel(k=0, c=0))),
        ("26 lines", lambda: ss.plot_band(ds, "end", x="c")),
        ("Did you mean 'energy'", lambda: ss.summarise(ds, "enrgy")),
        ("whole dataset", lambda: ss.summarise(ds["end"])),
        ("no replicas", lambda: ss.summarise(ds.isel(replica=0))),
        ("lost their status", lambda: ss.summarise(ds.where(ds["k"] > 3))),
        ("confidence is 95", lambda: ss.summarise(ds, confidence=95)),
        ("failed= is 'drop'", lambda: ss.summarise(ds, "end", failed="drop")),
        ("true or false", lambda: ss.summarise(ds, also_failed=ds["end"])),
    ]:
        with pytest.raises(ss.SymsimError, match=words):
            call()

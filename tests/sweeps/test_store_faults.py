"""A store never mixes studies, whatever happens to its folder."""

import functools
import json
import multiprocessing
import os
import shutil
import warnings

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import symsim as ss
from symsim import blocks
from symsim.sweeps import chunked, naming, store
from tests import ROOT
from tests.models import feedback, feedback_solution
from tests.studied import same_bits

SPEEDS = np.arange(1.0, 5.0)
SIGNALS = {"record": ["y"], "every": 0.5}


@functools.cache
def ramp(parameter="speed", signal="y"):
    """y = y0 + speed t."""
    m = ss.Model("ramp")
    y = m.add(signal, blocks.Integrator(m.param("y0", 0.0)))
    m.connect(m.param(parameter, 1.0), y)
    m.metric("end", ss.final(y))
    m.metric("twice", 2 * ss.final(y))
    return m.compile(jit=False)


def study(path, y0=0.0, speeds=SPEEDS, **more):
    return ramp().sweep(1.0, grid={"speed": speeds}, params={"y0": y0}, store=path, **more)


def _race(folder, rounds, y0s, barrier, answers):
    for number in range(rounds):
        barrier.wait(60)
        y0 = y0s[number % len(y0s)]
        try:
            answers.put((number, y0, study(folder / str(number), y0, threads=1)["end"].values))
        except ss.OptionError as error:
            answers.put((number, y0, str(error)))


@pytest.mark.skipif(os.name == "nt", reason="It forks")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_processes_that_race_for_a_store_never_give_a_wrong_value(tmp_path):
    """In every third round both have the same study, and then both finish it."""
    context, rounds = multiprocessing.get_context("fork"), 30
    study(tmp_path / "warm")
    barrier, answers = context.Barrier(2), context.Queue()
    racers = [
        context.Process(target=_race, args=(tmp_path, rounds, y0s, barrier, answers))
        for y0s in ([10.0], [20.0, 20.0, 10.0])
    ]
    for racer in racers:
        racer.start()
    found = [answers.get(timeout=120) for _ in range(2 * rounds)]
    for racer in racers:
        racer.join()
    for number in range(rounds):
        own = [(y0, answer) for k, y0, answer in found if k == number]
        refusals = [answer for _, answer in own if isinstance(answer, str)]
        assert len(refusals) == (number % 3 != 2)
        assert all("holds another study" in each for each in refusals)
        for y0, answer in own:
            if not isinstance(answer, str):
                assert_allclose(answer, y0 + SPEEDS)
                assert_allclose(xr.open_zarr(tmp_path / str(number), chunks=None)["end"], answer)


@pytest.mark.parametrize("has_links", [True, False])
def test_study_that_finds_the_folder_empty_may_still_lose_it(tmp_path, monkeypatch, has_links):
    claim = store.Folder.claim

    def late(*arguments):
        monkeypatch.setattr(store.Folder, "claim", claim)
        study(tmp_path, 10.0)
        return claim(*arguments)

    def no_link(*paths):
        raise PermissionError(1, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(os, "link", no_link)
    monkeypatch.setattr(store.Folder, "claim", late)
    with pytest.raises(ss.OptionError, match="another study: it differs in params"):
        study(tmp_path, 20.0)
    assert_allclose(xr.open_zarr(tmp_path)["end"], 10 + SPEEDS)
    assert not list(tmp_path.rglob("*.draft"))


@pytest.mark.parametrize("step", ["write_block", "replace"])
def test_sweep_whose_store_is_replaced_writes_nothing_into_the_new_one(tmp_path, monkeypatch, step):
    path, owner = tmp_path / "study", chunked if step == "write_block" else os
    original = getattr(owner, step)

    def replacing(*arguments):
        if any(str(each) == str(path / "end" / "2") for each in arguments[:2]):
            monkeypatch.setattr(owner, step, original)
            shutil.rmtree(path)
            study(path, 20.0)
        return original(*arguments)

    monkeypatch.setattr(owner, step, replacing)
    with pytest.raises(ss.OptionError, match="deleted or replaced during the sweep"):
        study(path, 10.0)
    assert_allclose(xr.open_zarr(path)["end"], 20 + SPEEDS)


def test_signals_on_disk_are_those_of_their_own_study_or_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES_LOADED", 0)
    ds = study(tmp_path / "s", 10.0, **SIGNALS)
    shutil.rmtree(tmp_path / "s")
    for y0 in (None, 20.0):
        if y0:
            study(tmp_path / "s", y0, **SIGNALS)
        with pytest.raises(ss.FileError, match="no longer has this dataset's signals"):
            ds["y"][1].load()


def test_signals_on_disk_can_be_indexed_in_any_way(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES_LOADED", 0)
    monkeypatch.setattr(store.StoreSink, "_block_size", lambda self: 3)
    grid = {"y0": [0.0, 10.0, 20.0], "speed": np.arange(5.0)}
    ds = ramp().sweep(1.0, grid=grid, store=tmp_path, **SIGNALS)
    exact = ds["y0"] + ds["speed"] * ds["t"]
    pairs = xr.DataArray([2, 0]), xr.DataArray([1, 4])
    for key in [(1, 4, 2), ([2, 0, 2], slice(None, None, -2)), (..., 1), pairs, slice(0), ...]:
        assert_allclose(ds["y"][key], exact[key])


@pytest.mark.parametrize(
    "copies",
    [
        {"a/end/0": "a/end/1"},
        {"a/twice/1": "a/end/1"},
        {"b/end/1": "a/end/1"},
        {f"b/{name}": f"a/{name}" for name in ("end/1", "twice/1", "status/seal.1.json")},
        {
            f"a/{name % 0}": f"a/{name % 1}"
            for name in ("end/%d", "twice/%d", "status/seal.%d.json")
        },
        {"b/speed/0": "a/speed/0", "a/end/0": "a/status/seal.1.json"},
    ],
    ids=["block", "variable", "study", "study and seal", "block and seal", "coordinate"],
)
def test_file_in_the_place_of_another_is_noticed_and_done_again(tmp_path, computed, copies):
    whole = study(tmp_path / "a")
    study(tmp_path / "b", speeds=-SPEEDS)
    for source, target in copies.items():
        shutil.copy(tmp_path / source, tmp_path / target)
    computed.clear()
    assert_allclose(study(tmp_path / "a")["end"], SPEEDS)
    assert computed == [1]
    same_bits(whole, xr.open_zarr(tmp_path / "a"))


def test_whole_numbers_for_floats_leave_the_coordinate_right(tmp_path):
    study(tmp_path)
    study(tmp_path, speeds=[1, 2, 3, 4])
    assert_array_equal(xr.open_zarr(tmp_path)["speed"], SPEEDS)


def test_sweeps_from_other_replicas_of_a_paused_run_are_other_studies(tmp_path):
    run = ramp().start(seed=3, replica=2)
    run.advance(0.5)
    ramp().sweep(1.0, replicas=2, start=run, store=tmp_path)
    with pytest.raises(ss.OptionError, match="differs in the replica that it starts from"):
        ramp().sweep(1.0, replicas=2, start=run, seed=3, store=tmp_path)


def releases_by_run(path):
    seals = [json.loads(file.read_text()) for file in path.glob("status/seal.*.json")]
    return [seal["release"] for seal in sorted(seals, key=lambda seal: seal["runs"])]


def test_each_block_has_the_release_that_computed_it(tmp_path, monkeypatch):
    first = ss.__version__
    assert study(tmp_path).attrs["releases"] == first
    monkeypatch.setattr(ss, "__version__", "9.0")
    with warnings.catch_warnings(action="error"):
        assert study(tmp_path).attrs["releases"] == first
    (tmp_path / "end" / "2").unlink()
    with pytest.warns(UserWarning, match=f"begun by symsim {first}, and symsim 9.0 does"):
        ds = study(tmp_path)
    assert ds.attrs["releases"] == xr.open_zarr(tmp_path).attrs["releases"] == f"{first} 9.0"
    assert releases_by_run(tmp_path) == [first, first, "9.0", first]


@pytest.mark.filterwarnings("ignore:The store .* was begun by")
@pytest.mark.parametrize("files_written", [0, 3, 4, 8, 13])
def test_conversion_of_format_1_survives_a_kill(tmp_path, monkeypatch, computed, files_written):
    path = shutil.copytree(ROOT / "tests" / "reference" / "store_1.zarr", tmp_path / "old.zarr")
    a, write, written = np.array([-1, -0.75, -0.5, -0.25]), chunked.write_block, []
    resume = functools.partial(
        feedback().compile(jit=False).sweep, 2.0, grid={"a": a}, record=["y"], every=1, store=path
    )

    def failing(*arguments):
        if len(written) == files_written:
            raise KeyboardInterrupt
        written.append(write(*arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(chunked, "write_block", failing)
        resume()
    ds = resume()
    assert_allclose(ds["y"], feedback_solution(np.arange(3), a[:, None]), rtol=1e-6)
    assert computed == [1] and not list(path.rglob(".z*"))
    assert releases_by_run(path) == ["0.1.0"] * 3 + [ss.__version__]
    same_bits(ds, xr.open_zarr(path))


@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
def test_store_that_dask_opens_is_replayed_summarised_drawn_and_copied(tmp_path):
    sim = ramp("m/s")
    ds = sim.sweep(1.0, grid={"m/s": SPEEDS}, replicas=2, store=tmp_path / "a")
    read = xr.open_zarr(tmp_path / "a")
    assert read.chunks
    assert sim.replay(read, {"m/s": 3.0, "replica": 1}).metrics["end"] == pytest.approx(3)
    with pytest.warns(UserWarning, match="The replay differs from the study: 'end' was"):
        sim.replay(read.assign(end=read["end"] + 1), {"m/s": 3.0, "replica": 1})
    figures = ss.summarise(read, "end", also_failed=read["end"] > 3.5, failed=0.0)
    assert_allclose(figures["mean"], [1, 2, 3, 0])
    assert_allclose(ss.plot_band(read, "end").lines[0].get_ydata(), SPEEDS)
    assert read.where(read["end"] > 2.5)["end"].count() == 4
    read.to_zarr(tmp_path / "b")
    same_bits(ds.rename({"m/s": "m%2Fs"}), xr.open_zarr(tmp_path / "b"))


@pytest.mark.parametrize("litter", [".DS_Store", "Thumbs.db", "desktop.ini", "._study"])
def test_folder_with_only_a_file_managers_notes_counts_as_empty(tmp_path, litter):
    (tmp_path / litter).write_bytes(b"\0")
    assert_allclose(study(tmp_path)["end"], SPEEDS)


@pytest.mark.parametrize(
    ("parameter", "signal", "folders"),
    [("T", "aux", {"%54", "t", "%61ux"}), ("Status", "End", {"%53tatus", "%45nd", "end"})],
)
def test_names_that_a_disk_cannot_take_are_escaped(
    tmp_path, monkeypatch, computed, parameter, signal, folders
):
    sim, options = ramp(parameter, signal), {"record": [signal], "every": 0.5, "store": tmp_path}
    with monkeypatch.context() as windows:
        windows.setattr(naming, "_is_windows", lambda: True)
        windows.setattr(naming, "_ignores_case", lambda folder: True)
        ds = sim.sweep(1.0, grid={parameter: SPEEDS}, **options)
    assert_allclose(ds[signal][:, -1], SPEEDS)
    assert folders <= {each.name for each in tmp_path.iterdir()}
    computed.clear()
    same_bits(ds, sim.sweep(1.0, grid={parameter: SPEEDS}, **options))
    assert not computed
    assert sim.replay(xr.open_zarr(tmp_path), {parameter: 2.0}).metrics["end"] == pytest.approx(2)


def test_names_are_left_alone_on_a_disk_that_can_take_them(tmp_path):
    (tmp_path / "a").touch()
    expected = ["T"] * (tmp_path / "A").exists()
    assert naming.awkward_names(["t", "T", "y"], tmp_path) == expected
    assert [each.name for each in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize("name", ["mean", "std", "runs", "failed", "quantiles", "mean_low"])
def test_parameter_that_is_called_as_a_statistic_gets_an_underscore(name):
    for design in ({"grid": {name: SPEEDS}}, {"cases": {name: SPEEDS}}):
        figures = ss.summarise(ramp(name).sweep(1.0, **design, params={"y0": 5}, replicas=2), "end")
        assert_allclose(figures[f"{name}_"], SPEEDS)
        for key, value in {"mean": 5 + SPEEDS, "std": 0, "runs": 2, "failed": 0}.items():
            assert_allclose(figures[key], value)

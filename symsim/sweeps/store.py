"""Collects a sweep's results on disk. See docs/formats.md."""

import contextlib
import json
import os
import shutil
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from codegen.atomic import DRAFT
from symsim import documents
from symsim.checks import check_memory, memory_limit
from symsim.errors import refusal
from symsim.sweeps import chunked
from symsim.sweeps.chunked import Blocks, escaped
from symsim.sweeps.design import Design
from symsim.sweeps.job import NOT_RUN, STATUS_NAMES, Outcome
from symsim.sweeps.memory import LARGEST_CHUNK, VALUES_IN_CHUNK, Layout

FORMAT = 1
BLOCKS = 256  # So that a kill loses a small share, and the files stay few.
MOST_RUNS_IN_BLOCK = 65_536
MOST_BYTES_LOADED = 100_000_000  # Of signals. More stay on disk until they are asked for.
STALE_DRAFT = 60  # Seconds. A younger one may belong to a process that is at work.
_FINGERPRINTS = ("fingerprint", "declaration")
_FIRST_RELEASE = "0.1.0"  # It did not sign its stores.
_PARTS = {
    "design": "the design",
    "record": "what is recorded",
    "seed": "the seed",
    "start": "the run that it starts from",
}


class StoreSink:
    """Like `MemorySink`. A run counts as done only once its whole block is on disk."""

    def __init__(
        self,
        path: Any,
        layout: Layout,
        design: Design,
        attrs: Mapping[str, Any],
        fingerprints: list[str],
    ) -> None:
        if not isinstance(path, str | os.PathLike) or "://" in str(path) or path == "":
            raise refusal(f"store= is {path!r:.60}", "Give the path of a folder.")
        if layout.job.logs:
            mend = "Make metrics of the tasks' figures, and replay the runs of interest."
            raise refusal("A store cannot hold the tables of logs=True", mend)
        self._path, self._layout, self._design = Path(path).expanduser().absolute(), layout, design
        job = layout.job
        check_memory(job.runs * (2 + job.metrics), "Sweep fewer values.", f"{job.runs:,} runs")
        check_memory(4 * job.values_per_run, "Record less.", "The signals of one run")
        self._fingerprints, release = fingerprints, documents.versions()["symsim"]
        self._attrs = {"symsim_format": FORMAT, **attrs, "block": self._block_size()}
        self._attrs |= dict(zip(_FINGERPRINTS, fingerprints, strict=False), releases=release)
        self._pending: dict[int, tuple[dict[str, np.ndarray], int]] = {}
        with self._explained():
            self._adopt()
            self._blocks = Blocks(design.shape, self._attrs["block"])
            self._check_space()
            self._kept = self._blank(job.runs, self._names_in_memory())
            self._lay_out()
            self.missing = self._read()
            self._note_release(release)
        self.largest_chunk = min(self._blocks.size, LARGEST_CHUNK)

    @property
    def stiff_runs(self) -> int:
        """Only whether there are any: blocks do not record it."""
        return int(self._attrs.get("turned_stiff", 0))

    @property
    def statuses(self) -> np.ndarray:
        return self._kept["status"]

    def room(self, chunk: range) -> Outcome:
        return self._layout.job.blank(len(chunk))

    def keep(self, chunk: range, outcome: Outcome, stiff_runs: int) -> None:
        columns, blocks = self._layout.columns(outcome), self._blocks
        with self._explained():
            if stiff_runs and not self.stiff_runs:
                self._attrs["turned_stiff"] = 1
                self._lay_out()
            for block in range(blocks.of(chunk.start), blocks.of(chunk.stop - 1) + 1):
                runs = blocks.runs(block)
                first, end = max(chunk.start, runs.start), min(chunk.stop, runs.stop)
                if block not in self._pending:
                    self._pending[block] = self._blank(blocks.size), 0
                parts, filled = self._pending.pop(block)
                for name, values in columns.items():
                    own = values[first - chunk.start : end - chunk.start]
                    parts[name][first - runs.start : end - runs.start] = own
                if filled + end - first < len(runs):
                    self._pending[block] = parts, filled + end - first
                else:
                    self._write(block, parts)

    def columns(self) -> dict[str, Any]:
        """Arrays, and for what stays on disk, variables that read it when they are indexed."""
        columns: dict[str, Any] = dict.fromkeys(self._layout.empty) | self._kept
        for name in self._layout.signals:
            dtype = self._layout.empty[name].dtype
            if name not in self._kept:
                columns[name] = self._on_disk(name)
            elif dtype.kind != "f" and np.isfinite(columns[name]).all():
                columns[name] = columns[name].astype(dtype)
        return columns

    def _on_disk(self, name: str) -> Any:
        import xarray

        others = [each.name for each in self._path.iterdir() if each.name != escaped(name)]
        stored = xarray.open_zarr(self._path, chunks=None, drop_variables=others, zarr_format=2)
        variable = stored[escaped(name)].variable
        variable.dims, variable.encoding = (*self._design.dims, *self._layout.own_dims(name)), {}
        return variable

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            mend = "Mend that and repeat the call: what has been stored is kept."
            raise refusal(f"The store {str(self._path)!r} cannot be used: {error}", mend) from None

    def _block_size(self) -> int:
        job = self._layout.job
        wanted = max(job.runs // BLOCKS, min(32, job.runs // 16))
        return max(1, min(wanted, MOST_RUNS_IN_BLOCK, VALUES_IN_CHUNK // job.values_per_run))

    def _names_in_memory(self) -> list[str]:
        layout = self._layout
        size = 8 * layout.job.runs * layout.job.values_per_run
        fits = size <= min(MOST_BYTES_LOADED, memory_limit() / 2)
        return [name for name in layout.empty if fits or name not in layout.signals]

    def _blank(self, runs: int, names: Any = None) -> dict[str, np.ndarray]:
        empty = self._layout.empty
        return {
            name: np.full(runs, NOT_RUN, np.uint8)
            if name == "status"
            else np.full((runs, *empty[name].shape[1:]), np.nan, "<f8")
            for name in names or empty
        }

    def _adopt(self) -> None:
        """Take over a store of this same study, and refuse any other folder that is in use."""
        path, mend = self._path, "Give store= another folder"
        if not path.exists() or all(each.name.endswith(DRAFT) for each in path.iterdir()):
            return
        try:
            stored = json.loads((path / ".zattrs").read_bytes())
            version = stored["symsim_format"]
            if version == FORMAT and not (type(stored["block"]) is int and stored["block"] > 0):
                raise ValueError
            changed = self._differences(stored) if version == FORMAT else []
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            what = f"{str(path)!r} is not empty, and is not a store or has a damaged .zattrs"
            raise refusal(what, f"{mend}.") from None
        if version != FORMAT:
            what = f"The store {str(path)!r} has format {version!r:.20}, and this is for {FORMAT}"
            raise refusal(what, f"Use a newer symsim. {mend} to start afresh.")
        if changed:
            what = (
                f"The store {str(path)!r} holds another study: it differs in {', '.join(changed)}"
            )
            raise refusal(what, f"{mend}, or delete this one to start afresh.")
        self._attrs = stored

    def _note_release(self, release: str) -> None:
        earlier = str(self._attrs.get("releases") or _FIRST_RELEASE).split()
        if self.missing and release not in earlier:
            warnings.warn(
                f"The store {str(self._path)!r} was begun by symsim {earlier[0]}, and symsim "
                f"{release} does the runs that it lacks. Their last digits may differ, and more "
                "where a fault has been corrected. For one release alone, use a new store.",
                stacklevel=5,
            )
            self._attrs["releases"] = " ".join([*earlier, release])
            self._lay_out()

    def _differences(self, stored: dict[str, Any]) -> list[str]:
        known = (stored.get(key) in self._fingerprints for key in _FINGERPRINTS)
        changed = [] if any(known) else ["the model"]
        changed += [words for k, words in _PARTS.items() if stored.get(k) != self._attrs.get(k)]
        old, new = (json.loads(each["options"]) for each in (stored, self._attrs))
        return changed + [
            f"{key} (it has {old.get(key)!r:.60})" for key in new if old.get(key) != new[key]
        ]

    def _check_space(self) -> None:
        job = self._layout.job
        needed = 8 * job.runs * (job.values_per_run - 1)
        free = shutil.disk_usage(next(p for p in (self._path, *self._path.parents) if p.exists()))[
            2
        ]
        if needed > free and needed > free + sum(f.stat().st_size for f in self._path.glob("*/*")):
            what = f"{job.runs:,} runs would take {needed / 1e9:,.4g} GB in the store"
            mend = "Sweep fewer values, record less, or use another disk."
            raise refusal(f"{what}, and its disk has {free / 1e9:,.4g} GB free", mend)

    def _coordinates(self) -> dict[str, tuple[list[str], np.ndarray]]:
        found = {}
        for name, (dims, values) in self._design.coords.items():
            if values.dtype == object:
                values = values.astype(str if isinstance(values.flat[0], str) else float)
            found[name] = list(dims), values
        return found | ({"t": (["t"], self._layout.job.times)} if self._layout.signals else {})

    def _metadata(self, coords: dict[str, tuple[list[str], np.ndarray]]) -> dict[str, Any]:
        design, layout = self._design, self._layout
        files: dict[str, Any] = {".zattrs": self._attrs, ".zgroup": {"zarr_format": 2}}
        for name, (dims, values) in coords.items():
            files |= chunked.description(name, dims, values.shape, values.shape, values.dtype.str)
        text = STATUS_NAMES.astype(str).dtype.str
        codes = {"id": "categorize", "labels": list(STATUS_NAMES), "dtype": text, "astype": "|u1"}
        for name, empty in layout.empty.items():
            dims, own = [*design.dims, *layout.own_dims(name)], empty.shape[1:]
            kind: dict[str, Any] = {"dtype": "<f8", "fill_value": "NaN"}
            if name == "status":
                kind = {"dtype": text, "filters": [codes]}
            shape, box = (*design.shape, *own), (*self._blocks.box, *own)
            files |= chunked.description(name, dims, shape, box, **kind)
        # xarray splits this at spaces, so a parameter with one in its name is read as a variable.
        plain = [escaped(name) for name in coords if name.split() == [name]]
        files["status/.zattrs"]["coordinates"] = " ".join(plain)
        if layout.signals:
            files["t/.zattrs"]["units"] = "s"
        return files

    def _lay_out(self) -> None:
        """Write all but the results. The first file makes it a store, and the rest can follow."""
        path, coords = self._path, self._coordinates()
        files = self._metadata(coords)
        path.mkdir(parents=True, exist_ok=True)
        chunked.write_json(path / ".zattrs", self._attrs, durable=True)
        folders = [path / escaped(name) for name in (*coords, *self._layout.empty)]
        for folder in folders:
            folder.mkdir(exist_ok=True)
        if len(folders) > sum(each.is_dir() for each in path.iterdir()):
            what = "Two names differ only in case, and the store's disk cannot tell them apart"
            raise refusal(what, "Rename one of them.")
        for name, content in files.items():
            chunked.write_json(path / name, content)
        for name, (_, values) in coords.items():
            file = path / escaped(name) / ".".join("0" * values.ndim)
            if chunked.read_block(file, values) is None:
                chunked.write_block(file, values)
        chunked.write_json(path / ".zmetadata", {"zarr_consolidated_format": 1, "metadata": files})
        for draft in path.rglob(f".*{DRAFT}"):
            with contextlib.suppress(OSError):
                if draft.stat().st_mtime < time.time() - STALE_DRAFT:
                    draft.unlink()

    def _file(self, name: str, block: int) -> Path:
        key = self._blocks.key(block, self._layout.empty[name].ndim - 1)
        return self._path.joinpath(escaped(name), key)

    def _write(self, block: int, parts: dict[str, np.ndarray]) -> None:
        """The statuses go last. In the file they count from 1."""
        for name, values in parts.items():
            chunked.write_block(self._file(name, block), values + 1 if name == "status" else values)
        self._remember(block, parts)

    def _remember(self, block: int, parts: dict[str, np.ndarray]) -> None:
        runs = self._blocks.runs(block)
        for name, column in self._kept.items():
            column[runs.start : runs.stop] = parts[name][: len(runs)]

    def _read(self) -> list[range]:
        """Take in the blocks that are whole, and return the runs of the others."""
        missing: list[range] = []
        like, is_new = self._blank(self._blocks.size), len(os.listdir(self._path / "status")) == 2
        for block in range(0 if is_new else self._blocks.count):
            parts: dict[str, Any] = {}
            for name in reversed(like):
                if (values := chunked.read_block(self._file(name, block), like[name])) is None:
                    runs = self._blocks.runs(block)
                    joins = missing and missing[-1].stop == runs.start
                    missing.append(range(missing.pop().start if joins else runs.start, runs.stop))
                    break
                parts[name] = values - 1 if name == "status" else values
            else:
                self._remember(block, parts)
        return [range(self._layout.job.runs)] if is_new else missing

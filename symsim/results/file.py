"""A result as a file: numpy arrays in a zip, and a JSON header that says what each is."""

import hashlib
import io
import math
import zipfile
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from symsim import documents
from symsim.codes import FAILED_AT, POLICIES
from symsim.documents import numbers, require
from symsim.results.schedule import Lane, Radios
from symsim.results.signals import Catalogue, Recording, Selection, Signal

if TYPE_CHECKING:
    import pandas as pd

HEADER = "header.json"


class _Packer:
    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}
        self._names: dict[str, str] = {}

    def array(self, values: Any) -> str:
        """Its name in the file. Equal arrays are there once."""
        buffer = io.BytesIO()
        np.save(buffer, np.asarray(values), allow_pickle=False)
        key = hashlib.sha256(content := buffer.getvalue()).hexdigest()
        self.members.setdefault(self._names.setdefault(key, str(len(self._names))), content)
        return self._names[key]

    def table(self, frame: "pd.DataFrame") -> dict[str, Any]:
        index, columns = [name for name in frame.index.names if name], dict[str, Any]()
        for name, column in (frame.reset_index() if index else frame).items():
            if column.dtype.kind in "biuf":
                columns[name] = self.array(column)
            else:
                places, words = column.factorize()
                columns[name] = [self.array(places), list(words)]
        return {"index": index, "columns": columns}

    def entry(self, name: str, table: Any) -> Any:
        if name == "logs":
            return {key: [self.array(log.index), self.array(log)] for key, log in table.items()}
        if name.endswith("lanes"):
            return [[lane.name, self.array(lane.times), self.array(lane.states)] for lane in table]
        if name == "radios":
            return {
                key: [positions, [[*map(self.array, reach)] for reach in reaches]]
                for key, positions, reaches in table.values()
            }
        return self.table(table)


def save_result(recording: Recording, path: Any) -> None:
    pack, selection, catalogue = _Packer(), recording.selection, recording.selection.catalogue
    tables = {k.replace("_", " "): pack.entry(k, table) for k, table in recording.tables.items()}
    content = {
        "made with": recording.versions or documents.versions(),
        "model": catalogue.name,
        "solver": recording.solver,
        "steps": recording.steps,
        "seed": int(recording.seed),
        "params": {name: numbers(value) for name, value in recording.named_params().items()},
        "metrics": dict(zip(catalogue.metrics, map(numbers, recording.metrics), strict=True)),
        "t": pack.array(recording.t),
        "signals": {name: pack.array(recording.signal(name)) for name in selection.names},
        "held": [name for name in selection.names if selection.find(name).is_held],
        "principal": selection.principal,
        "events": dict(zip(catalogue.events, map(pack.array, recording.events), strict=True)),
        "sliding": {name: pack.array(spans) for name, spans in recording.sliding.items()},
        "schedule": tables or None,
        "arrays": {name: hashlib.sha256(each).hexdigest() for name, each in pack.members.items()},
    }
    if catalogue.requirements:
        content["requirements"] = list(catalogue.requirements)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(HEADER, documents.text_of("result", content))
        for name, member in pack.members.items():
            archive.writestr(f"{name}.npy", member)
    documents.write(path, buffer.getbuffer())


def load_result(path: Any) -> Recording:
    content = documents.read(path)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            stored = [e for e in archive.infolist() if e.compress_type == zipfile.ZIP_STORED]
            members = {each.filename: archive.read(each) for each in stored}
    except (zipfile.BadZipFile, EOFError, OSError, RuntimeError, ValueError):
        members = {}
    saved = documents.parse(path, "result", members.get(HEADER, content.removeprefix(b"PK")))
    with documents.reading(path):
        arrays = {}
        for name, digest in saved["arrays"].items():
            member = members[f"{name}.npy"]
            require(hashlib.sha256(member).hexdigest() == digest, "an array has been changed")
            arrays[name] = np.lib.format.read_array(io.BytesIO(member), allow_pickle=False)
        return _recording(saved, arrays)


def _recording(saved: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Recording:
    t, held, params = arrays[saved["t"]], set(saved["held"]), saved["params"]
    rows, traces = dict[str, list[int]](), list[np.ndarray]()
    signals = {}
    for name, key in saved["signals"].items():
        shape = arrays[key].shape[1:]
        if key not in rows:
            rows[key] = list(range(len(traces), len(traces) + math.prod(shape)))
            traces += list(arrays[key].reshape(len(t), math.prod(shape)).T)
        dtype = {"f": float, "i": int, "b": bool}[arrays[key].dtype.kind]
        signals[name] = Signal(rows[key], shape, dtype, name in held)
    required = tuple(saved.get("requirements", ()))
    figures = [name + ending for name in required for ending in ("", FAILED_AT)]
    require([*saved["metrics"]][::-1][: len(figures)] == figures[::-1], "it lacks a margin")
    catalogue = Catalogue(
        requirements=required,
        name=saved["model"],
        owner=None,
        signals=signals,
        rows=len(traces),
        principal=list(saved["principal"]),
        metrics=list(saved["metrics"]),
        events=list(saved["events"]),
        parameters=list(params),
        policies=[name for name, value in params.items() if value in POLICIES],
    )
    values = [POLICIES.index(value) if value in POLICIES else value for value in params.values()]
    tables = (saved["schedule"] or {}).items()
    return Recording(
        selection=Selection(catalogue, None),
        t=t,
        traces=np.array(traces, float).reshape(len(traces), len(t)),
        metrics=[*map(float, saved["metrics"].values())],
        events=[arrays[key].copy() for key in saved["events"].values()],
        params=np.array(values, float),
        solver=saved["solver"],
        steps=saved["steps"],
        seed=saved["seed"],
        tables={name.replace(" ", "_"): _entry(name, own, arrays) for name, own in tables},
        sliding={name: arrays[key].copy() for name, key in saved.get("sliding", {}).items()},
        versions=saved["made with"],
    )


def _entry(name: str, saved: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    import pandas as pd

    if name == "logs":
        return {
            key: pd.Series(arrays[values], pd.Index(arrays[times], name="t"), name=key)
            for key, (times, values) in saved.items()
        }
    if name.endswith("lanes"):
        return [Lane(key, arrays[times], arrays[states]) for key, times, states in saved]
    if name == "radios":
        return {
            key: Radios(key, positions, [(arrays[times], arrays[far]) for times, far in reaches])
            for key, (positions, reaches) in saved.items()
        }
    table = pd.DataFrame(
        {
            key: arrays[own] if isinstance(own, str) else np.array(own[1], object)[arrays[own[0]]]
            for key, own in saved["columns"].items()
        }
    )
    return table.set_index(saved["index"]) if saved["index"] else table

"""A result as a file: numpy arrays in a zip, and a JSON header that says what each is."""

import hashlib
import io
import zipfile
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from symsim import documents
from symsim.compiler.elements import element_names
from symsim.documents import numbers, require
from symsim.errors import unknown
from symsim.host.options import refusal
from symsim.results.result import ByName, Result
from symsim.results.schedule import Lane, Radios, Schedule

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

    def lanes(self, lanes: list[Lane]) -> list[Any]:
        return [[name, self.array(times), self.array(states)] for name, times, states in lanes]

    def schedule(self, schedule: Schedule) -> dict[str, Any]:
        content: dict[str, Any] = {"summary": self.table(schedule.summary)}
        if schedule.realtime.networks:
            content["traffic"] = self.table(schedule.messages.summary)
        if not schedule.has_log:
            return content
        if schedule.realtime.networks:
            content["messages"] = self.table(schedule.messages.table)
        return content | {
            "jobs": self.table(schedule.jobs),
            "logs": {
                name: [self.array(log.index), self.array(log)]
                for name, log in schedule.logs.items()
            },
            "task lanes": self.lanes(schedule.task_lanes()),
            "network lanes": self.lanes(schedule.network_lanes()),
            "radios": {
                name: [positions, [[*map(self.array, reach)] for reach in reaches]]
                for name, positions, reaches in schedule.radios.values()
            },
        }


def save_result(result: Result, path: Any) -> None:
    if isinstance(result, SavedResult):
        return documents.write(path, result.content)
    pack, schedule = _Packer(), result._kept_schedule
    content = {
        "model": result.name,
        **{name: getattr(result, name) for name in ("solver", "steps")},
        "seed": int(result.seed),
        **{
            name: {k: numbers(v) for k, v in getattr(result, name).items()}
            for name in ("params", "metrics")
        },
        "t": pack.array(result.t),
        "signals": {name: pack.array(result[name]) for name in result},
        "held": [name for name in result if result._is_held(name.partition("[")[0])],
        "principal": result._principal(),
        "events": {name: pack.array(times) for name, times in result.events.items()},
        "schedule": schedule and pack.schedule(schedule),
        "arrays": {
            name: hashlib.sha256(member).hexdigest() for name, member in pack.members.items()
        },
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(HEADER, documents.text_of("result", content))
        for name, member in pack.members.items():
            archive.writestr(f"{name}.npy", member)
    return documents.write(path, buffer.getbuffer())


class _Missing(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise refusal(
            "This run kept no such log", "It needs logs=True, and for messages a network."
        )


class SavedResult(Result):
    def __init__(self, path: Any) -> None:
        self.content = documents.read(path)
        try:
            with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
                stored = [
                    each for each in archive.infolist() if each.compress_type == zipfile.ZIP_STORED
                ]
                members = {each.filename: archive.read(each) for each in stored}
        except (zipfile.BadZipFile, EOFError, OSError, RuntimeError, ValueError):
            members = {}
        saved = documents.parse(
            path,
            "result",
            members.get(HEADER, self.content[2:] if self.content[:2] == b"PK" else self.content),
        )
        with documents.reading(path):
            self._arrays = {
                name: _array(members[f"{name}.npy"], digest)
                for name, digest in saved["arrays"].items()
            }
            self._unpack(saved)

    def _unpack(self, saved: dict[str, Any]) -> None:
        arrays = self._arrays
        self.name, self.solver, self.steps, self.seed = (
            saved[k] for k in ("model", "solver", "steps", "seed")
        )
        self.t, self.versions = arrays[saved["t"]].copy(), saved["made with"]
        self._signals = {name: arrays[array] for name, array in saved["signals"].items()}
        self._held, self._shown = set(saved["held"]), list(saved["principal"])
        self.metrics = ByName(
            "metric", {name: float(value) for name, value in saved["metrics"].items()}
        )
        self.params = ByName(
            "parameter",
            {k: float(v) if v in ("inf", "-inf") else v for k, v in saved["params"].items()},
        )
        self.events = ByName(
            "event", {name: arrays[array].copy() for name, array in saved["events"].items()}
        )
        self._kept_schedule = saved["schedule"] and self._unpacked_schedule(saved["schedule"])

    def _table(self, saved: dict[str, Any]) -> "pd.DataFrame":
        import pandas as pd

        columns = {
            name: self._arrays[own]
            if isinstance(own, str)
            else np.array(own[1], object)[self._arrays[own[0]]]
            for name, own in saved["columns"].items()
        }
        return (
            pd.DataFrame(columns).set_index(saved["index"])
            if saved["index"]
            else pd.DataFrame(columns)
        )

    def _unpacked_schedule(self, saved: dict[str, Any]) -> Any:
        import pandas as pd

        arrays, tables = self._arrays, {"table": "messages", "summary": "traffic"}
        schedule = _Missing(
            **{name: self._table(saved[name]) for name in ("summary", "jobs") if name in saved}
        )
        schedule.messages = _Missing(
            **{key: self._table(saved[name]) for key, name in tables.items() if name in saved}
        )
        if "logs" in saved:
            schedule.logs = {
                name: pd.Series(arrays[values], pd.Index(arrays[times], name="t"), name=name)
                for name, (times, values) in saved["logs"].items()
            }
            schedule.task_lanes, schedule.network_lanes = (
                [
                    Lane(name, arrays[times], arrays[states]) for name, times, states in saved[key]
                ].copy
                for key in ("task lanes", "network lanes")
            )
            schedule.radios = {
                name: Radios(
                    name, positions, [(arrays[times], arrays[reach]) for times, reach in reaches]
                )
                for name, (positions, reaches) in saved["radios"].items()
            }
        return schedule

    def __getitem__(self, key: Any) -> np.ndarray:
        name = self._name_of(key)
        if name in self._signals:
            return np.array(self._signals[name])
        whole = self._signals.get(path := name.partition("[")[0])
        if whole is None or name not in (names := element_names(path, whole.shape[1:])):
            raise unknown("signal", name, self._signals)
        return np.array(whole.reshape(len(whole), -1)[:, names.index(name)])

    def __iter__(self) -> Iterator[str]:
        return iter(self._signals)

    def __contains__(self, name: object) -> bool:
        return name in self._signals

    def _name_of(self, key: Any) -> str:
        return str(key)

    def _is_held(self, name: str) -> bool:
        return name in self._held

    def _principal(self) -> list[str]:
        return self._shown


def _array(member: bytes, digest: str) -> np.ndarray:
    """Not through `np.load`, which would make room for whatever size the member claims."""
    require(hashlib.sha256(member).hexdigest() == digest, "an array has been changed")
    buffer = io.BytesIO(member)
    np.lib.format.read_magic(buffer)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(buffer)
    require(dtype.kind in "biuf", "an array is not of numbers")
    return np.frombuffer(member, dtype, offset=buffer.tell()).reshape(
        shape, order="F" if is_fortran else "C"
    )

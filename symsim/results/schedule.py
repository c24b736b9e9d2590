"""What the kernels of one run did, as tables."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from symsim import codes
from symsim.compiler.realtime.layout import Realtime
from symsim.host.options import refusal
from symsim.results.messages import Messages, copied
from symsim.runtime.events.clocks import LAST_TICK
from symsim.runtime.kernel.state import World

if TYPE_CHECKING:
    import pandas as pd


class Lane(NamedTuple):
    name: str
    times: np.ndarray  # When its state changed, and then the end.
    states: np.ndarray


class Radios(NamedTuple):
    name: str
    positions: list[Any]  # For each node its numbers, or the name of a signal.
    reaches: list[tuple[np.ndarray, np.ndarray]]  # Times and metres; NaN with a user's function.


class Schedule:
    def __init__(self, realtime: Realtime, world: World, end: float) -> None:
        self.realtime, self.end, self._rate = realtime, end, world.ticks_per_second
        self._last_tick = end * self._rate * (1 + 1e-15) + 0.5
        self._entries = copied(world.log, world.log_used) if world.keeps_log else None
        self.has_log = bool(world.keeps_log)
        self.timed_misses = bool(world.times_misses)
        self._tasks = copied(world.tasks)
        self._messages = Messages(realtime, world, self._last_tick) if realtime.networks else None

        self._thresholds = [
            world.memory[network.own : network.own + 2].tolist() if network.has_radios else None
            for network in (world.networks[k] for k in range(len(realtime.networks)))
        ]

    @functools.cached_property
    def _log(self) -> np.ndarray:
        if self._entries is None:
            raise refusal("This run kept no log", "Leave logs= out.")
        # A world that is ahead of a plant that failed has logged what never happened.
        return self._entries[self._entries["tick"] <= self._last_tick]

    @property
    def messages(self) -> Messages:
        if self._messages is None:
            raise refusal("This model has no network", "Add one from symsim.networks.")
        return self._messages

    @functools.cached_property
    def _shown(self) -> np.ndarray:
        return np.array([not task.hidden_in for task in self.realtime.tasks], bool)

    def _by_owner(self, count: int, *kinds: int) -> list[np.ndarray]:
        entries = self._log[np.isin(self._log["what"], kinds)]
        entries = entries[np.argsort(entries["who"], kind="stable")]
        return np.split(entries, np.searchsorted(entries["who"], np.arange(1, count)))

    @functools.cached_property
    def jobs(self) -> "pd.DataFrame":
        import pandas as pd

        kinds = (
            codes.RELEASED,
            codes.STARTED,
            codes.FINISHED,
            codes.KILLED,
            codes.NEW_DEADLINE,
        )
        tables = [self._jobs_of(entries) for entries in self._by_owner(len(self._tasks), *kinds)]
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        owners = np.repeat(np.arange(len(tables)), [len(table["release"]) for table in tables])
        names = np.array([info[:2] for info in self.realtime.tasks], object).reshape(-1, 2)[owners]
        frame = pd.DataFrame({"kernel": names[:, 0], "task": names[:, 1], **columns})
        return frame[self._shown[owners]].sort_values("release", kind="stable", ignore_index=True)

    def _jobs_of(self, entries: np.ndarray) -> dict[str, np.ndarray]:
        """Jobs end in order, so the number that have ended says which one an entry is for."""
        what, times = entries["what"], entries["tick"] / self._rate
        is_end = (what == codes.FINISHED) | (what == codes.KILLED)
        job, released = np.cumsum(is_end) - is_end, what == codes.RELEASED

        def column(kind: int, values: np.ndarray, start: Any = np.nan) -> np.ndarray:
            result = np.array(np.broadcast_to(start, released.sum()), float)
            result[job[what == kind]] = values[what == kind]
            return result

        ticks = column(codes.NEW_DEADLINE, entries["value"], entries["value"][released])
        deadlines = np.where(ticks < LAST_TICK, ticks / self._rate, np.inf)
        missed = deadlines <= self.end
        missed[job[is_end]] = entries["value"][is_end] > 0
        return {
            "release": times[released],
            "start": column(codes.STARTED, times),
            "finish": column(codes.FINISHED, times),
            "deadline": deadlines,
            "missed": missed,
            "killed": column(codes.KILLED, times),
        }

    @functools.cached_property
    def summary(self) -> "pd.DataFrame":
        import pandas as pd

        tasks = self._tasks
        finished = np.where(tasks["finished"] > 0, tasks["finished"], np.nan)
        shortest, longest = (
            tasks[name] * (finished / finished) / self._rate
            for name in ("min_response", "max_response")
        )
        figures = (
            tasks["finished"],
            tasks["misses"],
            tasks["total_response"] / finished / self._rate,
        )
        spans = shortest, longest, longest - shortest, tasks["busy"] / max(self.end * self._rate, 1)
        names = [[getattr(info, key) for info in self.realtime.tasks] for key in ("kernel", "name")]
        index = pd.MultiIndex.from_arrays(names, names=["kernel", "task"])
        return pd.DataFrame(dict(zip(codes.FIGURES, (*figures, *spans), strict=True)), index)[
            self._shown
        ]

    @functools.cached_property
    def logs(self) -> dict[str, "pd.Series"]:
        import pandas as pd

        entries, series = self._log[self._log["what"] == codes.LOGGED], {}
        for number, name in enumerate(self.realtime.logs):
            own = entries[entries["who"] == number]
            series[name] = pd.Series(
                own["value"], pd.Index(own["tick"] / self._rate, name="t"), name=name
            )
        return series

    def misses(self, kernel: str, t: np.ndarray) -> np.ndarray:
        jobs = self.jobs[(self.jobs["kernel"] == kernel) & self.jobs["missed"]]
        return np.searchsorted(np.sort(jobs["deadline"]), t + 0.5 / self._rate).astype(float)

    def task_lanes(self) -> list[Lane]:
        tasks, has_one_kernel = self.realtime.tasks, len(self.realtime.kernels) == 1
        changes = self._by_owner(len(tasks), codes.IDLE, codes.READY, codes.RUNNING, codes.BLOCKED)
        return [
            self._lane(task.name if has_one_kernel else f"{task.kernel}.{task.name}", each, "what")
            for task, each in zip(tasks, changes, strict=False)
            if not task.hidden_in
        ]

    def network_lanes(self) -> list[Lane]:
        """For the nodes and ports that had something to send."""
        names = [
            f"{network.name}: {name}"
            for network in self.realtime.networks
            for name in ("", *network.nodes, *network.ports)
        ]
        changes = zip(names, self._by_owner(len(names), codes.STATION_STATE), strict=False)
        lanes = [self._lane(name, each, "value") for name, each in changes]
        return [lane for lane in lanes if np.diff(lane.times)[lane.states != codes.IDLE].any()]

    @functools.cached_property
    def radios(self) -> dict[str, Radios]:
        records, found = self.realtime.records, {}
        for info, record, own in zip(
            self.realtime.networks, records.get("networks", ()), self._thresholds, strict=True
        ):
            if own and info.nodes:
                powers = self._by_owner(len(records["stations"]), codes.RADIO_POWER)
                exponent = own[1] if record["function"] == codes.NOBODY else np.nan
                reaches = [
                    (
                        each["tick"] / self._rate,
                        10 ** ((each["value"] - own[0]) / (10 * exponent)) - 1,
                    )
                    for each in powers[record["hub"] + 1 :][: len(info.nodes)]
                ]
                found[info.name] = Radios(info.name, info.positions, reaches)
        return found

    def _lane(self, name: str, entries: np.ndarray, field: str) -> Lane:
        return Lane(name, np.append(entries["tick"] / self._rate, self.end), entries[field])

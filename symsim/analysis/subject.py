"""The model that a question is about, and the names that the question uses."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from symsim.api.simulator import Simulator, compiled_of
from symsim.compiler.graph import Named
from symsim.compiler.realtime.recording import recorded_states, with_recording
from symsim.errors import refusal, unknown
from symsim.model.definition import Definition
from symsim.model.diagram import Diagram, draft_of
from symsim.model.expressions import Select, Signal
from symsim.model.handles import Handle, path_of


class Question(NamedTuple):
    """What decides how tasks are put into the equations."""

    params: Mapping[str, Any]
    signals: Sequence[str]  # Those that the answer is about, besides the states.
    is_loop: bool  # Whether only the states behind those signals count.


class Subject(NamedTuple):
    definition: Definition
    resolution: float
    solver: str = "auto"
    jit: bool = True
    question: Question | None = None  # Without one, tasks are left out.

    @classmethod
    def of(cls, model: Any) -> "Subject":
        if isinstance(model, Simulator):
            own = compiled_of(model)
            return cls(own.model, own.resolution, own.solver, own.jit)
        if not isinstance(model, Diagram):
            raise refusal(f"{model!r:.60} is not a model", "Give a Model, or its Simulator, first.")
        return cls(draft_of(model).snapshot(), model.resolution)

    def asking(
        self, params: Mapping[str, Any], signals: Sequence[str], is_loop: bool = False
    ) -> "Subject":
        return self._replace(question=Question(params, signals, is_loop))

    def recording(self, signals: Sequence[str]) -> "Subject":
        """With those of the signals that are states of tasks as outputs of their kernels."""
        paths = recorded_states(self.definition, list(signals))
        return self._replace(definition=with_recording(self.definition, paths))

    def name(self, key: Any) -> str:
        """The path of a name, a handle, or an element of a handle."""
        if isinstance(key, Handle):
            return path_of(key, self.definition.owner or 0, as_signal=True)
        if isinstance(key, Select) and len(key.args) == 2 and isinstance(key.args[0], Signal):
            return f"{key.args[0].name}[{key.args[1]}]"
        if not isinstance(key, str):
            mend = "Give a name or a handle. An expression gets one from m.output."
            raise refusal(f"{key!r:.60} is not the name of a signal or parameter", mend)
        return key

    def names(self, keys: Any) -> list[str]:
        """One key or several."""
        is_many = isinstance(keys, Iterable) and not isinstance(keys, str | Handle)
        return list(dict.fromkeys(map(self.name, keys if is_many else [keys])))

    def by_name(self, given: Any, what: str) -> dict[str, Any]:
        if not isinstance(given, Mapping | None):
            raise refusal(f"{what} is {given!r:.60}", "Give a dictionary by name.")
        return {self.name(key): value for key, value in (given or {}).items()}


@functools.lru_cache(maxsize=8)
def simulator(subject: Subject) -> Simulator:
    return Simulator(subject.definition, subject.resolution, subject.solver, subject.jit)


def elements(table: Mapping[str, Named], name: str, kind: str) -> dict[str, Any]:
    """The values behind the name of a signal or setting, or of one element, by element."""
    path = name.partition("[")[0]
    if path in table:
        found = table[path].by_name(path)
        if name == path or name in found:
            return found if name == path else {name: found[name]}
    inside = [each for each in table if each.startswith(f"{name}.")]
    raise unknown(kind, name, inside or table)

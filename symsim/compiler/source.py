"""The plan as a numba module: one function for each question that the engine asks the model."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from codegen.native.lanes import EPSILON, LANE_BY_LANE
from codegen.symbolic.calculus import Dependence, Differentiation, Uncertainty
from codegen.symbolic.emit import FunctionWriter, indented
from codegen.symbolic.printer import PRIMITIVES, Data, comment
from codegen.symbolic.schedule import Place, Statement
from codegen.symbolic.terms import Term, Value, Variable, product, variables
from symsim.compiler.loop_source import write_loops
from symsim.compiler.pace import Pace
from symsim.compiler.plan import Plan
from symsim.compiler.simplify import delay_rates
from symsim.runtime.events.probes import NOISE

_IMPORTS = {
    "codegen.native.lanes": sorted(PRIMITIVES),
    "codegen.native.memory": ["Rows", "gather", "section"],
    "codegen.native.routine": ["compiled"],
    "codegen.native.search": ["search"],
    "symsim.runtime.events.pieces": ["recall", "stretch_at", "stretch_end"],
    "symsim.runtime.solvers.newton": ["improve", "start_newton"],
    "symsim.runtime.state": ["Frame"],
}


@dataclass
class Program:
    """The source, and the data that it reads."""

    source: str
    functions: frozenset[str]
    numbers: np.ndarray
    indices: np.ndarray
    work_rows: int
    parameter_rows: int
    lane_by_lane: list[str]


def write_program(plan: Plan) -> Program:
    return _Writer(plan).program()


def _rows(
    array: str, values: Iterable[Variable], first: int = 0, stride: int = 1
) -> dict[Variable, Place]:
    return {value: Place(array, first + stride * i) for i, value in enumerate(values)}


def _outputs(values: Iterable[Value]) -> list[tuple[Place, Value]]:
    return [(Place("out", i), value) for i, value in enumerate(values)]


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.graph, self.data = plan, plan.graph, Data()
        graph, hybrid = plan.graph, plan.hybrid
        self.functions: dict[str, list[str]] = {}
        self.work_rows = 0
        self.direction = {state: state.derived("dot") for state in plan.states}
        self.noise = {state: state.derived("noise") for state in plan.states}
        self.time_rate, self.atol = Variable("time_rate"), Variable("atol")

        # What depends on parameters alone is computed once, at the start.
        definitions = graph.definitions
        fixed = {v for v in definitions if hybrid.classify(v) is Dependence.FIXED}
        needed = [
            v for each, value in definitions.items() if each not in fixed for v in variables(value)
        ]
        self.derived = [
            v for v in dict.fromkeys(needed) if v in fixed and isinstance(definitions[v], Term)
        ]
        held = _rows("m.held", plan.held)
        delays, guards = graph.delays.values(), hybrid.guards
        self.places = {
            graph.time: Place("m.t"),
            graph.seed: Place("m.seed"),
            hybrid.horizon: Place("m.horizon"),
            self.time_rate: Place("m.time_rate"),
            self.atol: Place("m.atol"),
            **_rows("m.parameters", [*graph.parameters, *self.derived]),
            **_rows("x", plan.states),
            **_rows("v", self.direction.values()),
            **_rows("m.noise", self.noise.values()),
            **held,
            **{sample.old: held[variable] for variable, sample in graph.samples.items()},
            **_rows("m.memory", graph.memories),
            **_rows("m.peaks", [*graph.peaks, *graph.figures]),
            **{tick: Place("m.fired", row) for tick, row in plan.clock_rows.items()},
            **_rows("m.delayed", graph.delays, 0, 3),
            **_rows("m.delayed", [delay.slope for delay in delays], 1, 3),
            **_rows("m.delayed", [delay.curvature for delay in delays], 2, 3),
            **_rows("m.arrived", [guard.arrived for guard in guards]),
            **_rows("m.before", [guard.before for guard in guards], 0, 3),
            **_rows("m.before", [guard.noise for guard in guards], 2, 3),
        }
        stored = set(self.derived)
        self.flow = {
            variable: value for variable, value in definitions.items() if variable not in stored
        }

    def program(self) -> Program:
        plan, graph = self.plan, self.graph
        self._initialise()
        rates = [graph.derivatives[state] for state in plan.states]
        if rates:
            self._add("derivatives", "The rate of each continuous state.", _outputs(rates))
        if plan.linear_count:
            seeds = {graph.time: self.time_rate, **self.direction}
            rate = Differentiation(self.flow, lambda v: seeds.get(v, 0.0), "dot")
            outputs = _outputs(map(rate, rates[: plan.linear_count]))
            self._add(
                "linear", "The tangent of the states that advance exactly.", outputs, directed=True
            )
        if plan.has_instants:
            self._instant()
        if plan.watched:
            self._watch()
        self._paces(rates)
        if graph.memories:
            self._add(
                "remember",
                "What the next step recalls of this one.",
                _outputs(graph.memories.values()),
            )
        if graph.realtime and graph.realtime.inputs:
            self._add("inputs", "The signals that tasks read.", _outputs(graph.realtime.inputs))
        if graph.metrics:
            self._add(
                "metrics", "The metrics, at the end of the run.", _outputs(graph.metrics.values())
            )
        self._add("signals", "Every signal that can be reported.", _outputs(plan.signal_rows))
        if rates:
            self._tangent(rates)
        return self._assembled()

    def _add(
        self,
        name: str,
        purpose: str,
        outputs: Sequence[tuple[Place, Value]],
        definitions: Mapping[Variable, Value] | None = None,
        directed: bool = False,
    ) -> None:
        notes = (next((v.note for v in variables(value)), "") for _, value in outputs)
        statements = [Statement(*output, note) for output, note in zip(outputs, notes, strict=True)]
        writer = FunctionWriter(statements, definitions or self.flow, self.places, self.data)
        self.work_rows = max(self.work_rows, writer.work_rows)
        self.functions[name] = [
            "@compiled",
            f"def {name}(m: Frame, x: Rows, {'v: Rows, ' * directed}out: Rows):",
            *indented([f'"""{purpose}"""', *writer.body()]),
        ]

    def _initialise(self) -> None:
        plan, graph = self.plan, self.graph
        setup = [value for clock in plan.clocks for value in (clock.offset, clock.period)]
        setup += [value for delay in graph.delays.values() for value in (delay.lag, delay.history)]
        setup += graph.realtime.bound.values() if graph.realtime else []
        setup += [requirement.holds for requirement in plan.requirements]
        outputs: list[tuple[Place, Value]] = [(self.places[v], v) for v in self.derived]
        outputs += [(self.places[variable], value) for variable, value in graph.initial.items()]
        purpose = "Derived parameters and initial values; then clocks, delays, kernels and checks."
        self._add("initialise", purpose, outputs + _outputs(setup), graph.definitions)

    def _instant(self) -> None:
        graph = self.graph
        targets = {**_rows("m.new_x", self.plan.states), **_rows("m.new_held", self.plan.held)}
        outputs: list[tuple[Place, Value]] = [(targets[held], held) for held in graph.samples]
        outputs += [(targets[state], value) for state, value in graph.successors.items()]
        live = self.flow | {held: sample.new for held, sample in graph.samples.items()}
        purpose = "One round of an instant: samples, modes and updates; then the times of alarms."
        self._add("instant", purpose, outputs + _outputs(self.plan.hybrid.alarms), live)

    def _watch(self) -> None:
        graph = self.graph
        rates: dict[Variable, Value] = {graph.time: 1.0, **self.direction, **delay_rates(graph)}
        noises: dict[Variable, Value] = {graph.time: product(4 * EPSILON, graph.time), **self.noise}
        noises |= dict.fromkeys(graph.delays, product(NOISE, self.atol))
        rate = Differentiation(self.flow, lambda v: rates.get(v, 0.0), "dot")
        noise = Uncertainty(self.flow, lambda v: noises.get(v, 0.0), "noise")
        values = [each for v in self.plan.watched for each in (v, rate(v), noise(v))]
        purpose = "Value, rate and uncertainty of guards, peaks and delayed signals, where x' = v."
        self._add("watch", purpose, _outputs(values), directed=True)

    def _paces(self, rates: list[Variable]) -> None:
        graph = self.graph
        known: dict[Variable, Value] = {graph.time: 1.0, **self.direction, **delay_rates(graph)}
        of_direction = dict(zip(self.direction.values(), rates, strict=True))

        def leaf(variable: Variable) -> Value:
            is_rate = variable in of_direction
            return rate(of_direction[variable]) if is_rate else known.get(variable, 0.0)

        rate = Differentiation(self.flow, leaf, "dot")
        pace, delayed = Pace(self.plan, self.flow, rate), [d.signal for d in graph.delays.values()]
        scanned = [*(guard.value for guard in self.plan.hybrid.guards), *graph.peaks.values()]
        for name, what, signals in (
            ("pace", "rates and delayed signals", [*rates, *delayed]),
            ("watch_pace", "guards and peaks", scanned),
        ):
            if (fastest := pace.fastest(signals)) != 0.0:
                purpose = f"How fast the {what} swing, in radians per second, where x' = v."
                self._add(name, purpose, _outputs([fastest]), directed=True)

    def _tangent(self, rates: list[Variable]) -> None:
        seeds: dict[Variable, Value] = {self.graph.time: self.time_rate, **self.direction}
        seeds |= {v: product(rate, self.time_rate) for v, rate in delay_rates(self.graph).items()}
        rate = Differentiation(self.flow, lambda v: seeds.get(v, 0.0), "dot")
        purpose = "The Jacobian times v, plus the derivative by time times its rate."
        self._add("tangent", purpose, _outputs(map(rate, rates)), directed=True)

    def _assembled(self) -> Program:
        pieces, self.work_rows = write_loops(self.data, self.work_rows)
        body = "\n\n\n".join("\n".join(lines) for lines in [*pieces, *self.functions.values()])
        words = set(re.findall(r"\w+", re.sub(r"#.*|\"\"\".*", "", body)))
        imports = {module: [n for n in names if n in words] for module, names in _IMPORTS.items()}
        head = [
            comment(f"The model {self.graph.name}, as written by symsim for numba."),
            "# Each value holds one number for each of the runs that are computed side by side.",
            *(
                f"from {module} import {', '.join(names)}"
                for module, names in imports.items()
                if names
            ),
        ]
        return Program(
            source="\n".join(head) + "\n\n\n" + body + "\n",
            functions=frozenset(self.functions),
            numbers=np.array(self.data.numbers, float),
            indices=np.array(self.data.indices, np.int64),
            work_rows=self.work_rows,
            parameter_rows=len(self.graph.parameters) + len(self.derived),
            lane_by_lane=sorted(words & LANE_BY_LANE),
        )

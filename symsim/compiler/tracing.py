"""What a value is made of, and copies of it that are made of something else."""

from collections.abc import Callable, Mapping, Sequence

from codegen.symbolic.terms import Value, Variable, in_order, substitute, variables
from symsim.compiler.graph import Graph, Sample


def leaves(value: Value, definitions: Mapping[Variable, Value]) -> list[Variable]:
    """The variables with no definition that it depends on."""
    behind = [value, *(definitions[v] for v in in_order(variables(value), definitions))]
    found = dict.fromkeys(v for each in behind for v in variables(each))
    return [variable for variable in found if variable not in definitions]


def moving_leaves(graph: Graph, value: Value) -> list[Variable]:
    """Those of them that can change during a run."""
    found = leaves(value, graph.definitions)
    return [v for v in found if v not in graph.parameters and v is not graph.seed]


def acts_on_rate(graph: Graph, variable: Variable, value: Value) -> bool:
    """Whether the variable stands in the rate of a state that the value is made of."""
    rates = [
        graph.derivatives[v] for v in leaves(value, graph.definitions) if v in graph.derivatives
    ]
    return variable in in_order(rates, graph.definitions)


def rewritten(
    graph: Graph, value: Value, replacements: Mapping[Variable, Value], suffix: str
) -> Value:
    """The value with some leaves replaced, also inside algebraic loops that are still unsolved."""
    definitions, copies, count = graph.definitions, dict(replacements), -1
    order = list(in_order(variables(value), definitions))
    while count < len(copies):
        count = len(copies)
        for variable in order:
            if variable not in copies and any(
                v in copies for v in variables(definitions[variable])
            ):
                copies[variable] = variable.derived(suffix)
    for variable in order:
        if isinstance(copy := copies.get(variable), Variable):
            definitions[copy] = substitute(definitions[variable], copies)
    return substitute(value, copies)


def circle(roots: Sequence[Variable], definitions: Mapping[Variable, Value]) -> list[Variable]:
    """Variables behind the roots of which each needs the next, and the last the first. Or none."""
    places = {variable: i for i, variable in enumerate(in_order(roots, definitions))}
    for last, place in places.items():
        for first in variables(definitions[last]):
            if places.get(first, -1) >= place:
                return _way(first, last, definitions)
    return []


def _way(first: Variable, last: Variable, definitions: Mapping[Variable, Value]) -> list[Variable]:
    ways, waiting = {first: [first]}, [first]
    for variable in waiting:
        for other in variables(definitions[variable]):
            if other in definitions and other not in ways:
                ways[other] = [*ways[variable], other]
                waiting.append(other)
    return ways[last]


def route(members: Sequence[Variable]) -> str:
    """The blocks of a circle, in the direction in which the signals flow."""
    names = list(dict.fromkeys(v.source.block for v in reversed(members) if v.source))
    return " -> ".join([*names, names[0]])


def add_sample(
    graph: Graph, variable: Variable, initial: Value, new: Callable[[Variable], Value]
) -> Variable:
    """Make it a held variable, to which `new` gives its value at each instant from its old one."""
    old = variable.derived("old")
    graph.initial[variable] = graph.define(variable.derived("initial"), initial)
    graph.samples[variable] = Sample(graph.define(variable.derived("new"), new(old)), old)
    return variable

"""Users' requirements, with their conditions as limits on scalar variables of the graph."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from codegen.symbolic.terms import Value, Variable
from symsim.compiler import shapes
from symsim.compiler.elements import Expander
from symsim.compiler.graph import Graph, Source
from symsim.compiler.hierarchy import Formula, Hierarchy, Node, Scope
from symsim.compiler.measures import Span, check_figures
from symsim.model.claims import AT_END, Claim, Excess, Junction, as_limits


class Limit(NamedTuple):
    """It holds while `excess` is negative, and at zero unless it is strict."""

    excess: Variable
    is_strict: bool


class Group(NamedTuple):
    needs_all: bool  # Or any one of its parts.
    parts: "tuple[Group | Limit, ...]"


class Monitor(NamedTuple):
    """A requirement. Each element of a vector must meet it on its own."""

    margin: Variable
    kind: str
    elements: list[tuple[Group | Limit, ...]]  # The conditions of each.
    seconds: Variable
    span: Span


def expand_demands(
    graph: Graph, tree: Hierarchy, values: Mapping[Node, Sequence[Value]]
) -> list[Monitor]:
    """Adds what they compare to the graph."""
    monitors = []
    for scope in tree.scopes:
        for name, claim, line in sorted(scope.definition.demands, key=lambda each: each.name):
            source = Source(scope.prefix + name, "requirement", line)
            expand = Expander(graph, values, source.block, source)
            monitors.append(_monitor(graph, claim, scope, source, expand))
    return monitors


def _monitor(graph: Graph, claim: Claim, scope: Scope, source: Source, expand: Expander) -> Monitor:
    margin, conditions = source.variable(source.block), [*map(as_limits, claim.conditions)]
    compared = dict.fromkeys(each.value for part in conditions for each in _excesses(part))
    for expr in compared if claim.kind == AT_END else ():
        mend = "Write ss.always(...) around it, or compare a figure such as ss.maximum(y)."
        check_figures(expr, scope, source, mend)
    formulas = {expr: Formula.of(expr, scope, source.line) for expr in compared}
    shape = shapes.broadcast([each.shape(False) for each in formulas.values()], False)
    excesses = {
        expr: [graph.define(margin.derived("excess"), value) for value in expand(each, shape)]
        for expr, each in formulas.items()
    }

    def element(part: Junction | Excess, i: int) -> Group | Limit:
        if isinstance(part, Excess):
            return Limit(excesses[part.value][i], part.is_strict)
        return Group(part.needs_all, tuple(element(each, i) for each in part.parts))

    seconds, *ends = (
        expand(Formula.of(expr, scope, source.line), ())[0]
        for expr in (claim.seconds, *claim.window)
    )
    elements = [tuple(element(part, i) for part in conditions) for i in range(math.prod(shape))]
    allowed = graph.define(margin.derived("seconds"), seconds)
    return Monitor(margin, claim.kind, elements, allowed, Span(graph, margin, ends))


def _excesses(part: Junction | Excess) -> Iterator[Excess]:
    if isinstance(part, Excess):
        yield part
    else:
        for each in part.parts:
            yield from _excesses(each)

"""Orders the statements of a function so that like ones come together and can form loops."""

import collections
import heapq
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy as sp

from codegen.symbolic.products import weights_and_operands
from codegen.symbolic.terms import Term, Value, Variable, form_of, in_order, resolved, variables

FEWEST_TURNS = 6  # Fewer like statements than this are written out.
_PRODUCT = form_of(sp.Function("product")())  # Of any number of operands and their weights.


class Place(NamedTuple):
    """A row of an array, or a plain name if `row` is None."""

    array: str
    row: int | None = None

    def __str__(self) -> str:
        return self.array if self.row is None else f"{self.array}[{self.row}]"


@dataclass(eq=False)
class Statement:
    target: Variable | Place
    value: Value
    note: str
    family: int | None = None  # Statements of one family differ only in indices and numbers.
    weights: np.ndarray | None = None  # Of the arguments, if it is their weighted sum.

    @property
    def args(self) -> Sequence[Value]:
        return self.value.args if isinstance(self.value, Term) else [self.value]


def schedule(
    outputs: Sequence[Statement],
    definitions: Mapping[Variable, Value],
    places: Mapping[Variable, Place],
) -> list[Statement]:
    """The outputs and the definitions that they need, and nothing else."""
    statements = list(_with_products(_needed(outputs, definitions), definitions))
    computed = {statement.target for statement in statements}

    def kind(arg: Value | Place) -> Hashable:
        if isinstance(arg, Place):
            return arg.array
        if isinstance(arg, Variable):
            return "computed" if arg in computed else places[arg].array
        return None

    families: dict[Hashable, list[Statement]] = collections.defaultdict(list)
    for statement in statements:
        form = statement.value.form if isinstance(statement.value, Term) else None
        key = () if form is _PRODUCT else (form, kind(statement.target), *map(kind, statement.args))
        families[key].append(statement)
    large = [
        members for key, members in families.items() if len(members) >= FEWEST_TURNS or not key
    ]
    for family, members in enumerate(large):
        for statement in members:
            statement.family = family
    return _drained(statements, [len(members) for members in large]) if large else statements


def _needed(outputs: Sequence[Statement], definitions: Mapping[Variable, Value]) -> list[Statement]:
    """In an order that can run. A definition that only one output uses is written in its place."""
    values = [resolved(output.value, definitions) for output in outputs]
    roots = [variable for value in values for variable in variables(value)]
    order = list(in_order(roots, definitions))
    uses = collections.Counter(roots + [v for each in order for v in variables(definitions[each])])
    single = {value for value in values if isinstance(value, Variable) and uses[value] == 1}
    single -= {v for v in single if v in definitions and weights_and_operands(definitions[v])}
    statements = [Statement(v, definitions[v], v.note) for v in order if v not in single]
    for output, value in zip(outputs, values, strict=True):
        if isinstance(value, Variable) and value in single:
            value = definitions.get(value, value)
        statements.append(Statement(output.target, value, output.note))
    return statements


def _with_products(
    statements: list[Statement], definitions: Mapping[Variable, Value]
) -> Iterator[Statement]:
    """Row products read computed variables alone, so that all their operands lie in one array."""
    copies: dict[Value, Variable] = {}
    for statement in statements:
        found = isinstance(statement.target, Variable) and weights_and_operands(statement.value)
        if not found:
            yield statement
            continue
        weights, xs = found
        for x in xs:
            if x not in copies and isinstance(x, Variable) and x in definitions:
                copies[x] = x
            elif x not in copies:
                copies[x] = Variable("operand")
                yield Statement(copies[x], x, statement.note)
        value = Term(_PRODUCT, tuple(copies[x] for x in xs))
        yield Statement(statement.target, value, statement.note, weights=weights)


def _by_operands(statements: list[Statement]) -> Iterator[Statement]:
    """Neighbouring row products of the same operands come together, and so make a dense block."""
    for is_plain, run in itertools.groupby(statements, lambda each: each.weights is None):
        blocks: dict[Value | None, list[Statement]] = collections.defaultdict(list)
        for statement in run:
            blocks[None if is_plain else statement.value].append(statement)
        yield from itertools.chain(*blocks.values())


def _drained(statements: list[Statement], remaining: list[int]) -> list[Statement]:
    """Take lone statements as soon as possible, and of each family as many at once as possible."""
    users: dict[Variable, list[int]] = collections.defaultdict(list)
    computed = {statement.target for statement in statements}
    missing = [0] * len(statements)
    ready: dict[int | None, list[int]] = collections.defaultdict(list)
    for number, statement in enumerate(statements):
        for variable in variables(statement.value):
            if variable in computed:
                users[variable].append(number)
                missing[number] += 1
        if not missing[number]:
            ready[statement.family].append(number)

    def readiness(family: int | None) -> float:
        return 2.0 if family is None else len(ready[family]) / remaining[family]

    ordered = []
    while ready:
        family = max(ready, key=readiness)
        queue = ready[family]
        while queue:
            statement = statements[heapq.heappop(queue)]
            ordered.append(statement)
            if family is not None:
                remaining[family] -= 1
            for user in users[statement.target] if isinstance(statement.target, Variable) else ():
                missing[user] -= 1
                if not missing[user]:
                    heapq.heappush(ready[statements[user].family], user)
        del ready[family]
    return list(_by_operands(ordered))

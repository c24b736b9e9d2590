"""Statements as the source of a function: lone ones under their names, like ones as loops."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy as sp

from codegen.symbolic import functions as fn
from codegen.symbolic.loops import costly_constants, suits_strips
from codegen.symbolic.printer import Data, Names, Printer, comment
from codegen.symbolic.schedule import Place, Statement, schedule
from codegen.symbolic.terms import Term, Value, Variable, slot, to_sympy, variables

_ROUTINES = ("gather", "search", "any_lane", "recall", "stretch_at", "stretch_end")
RESERVED = ("m", "x", "v", "out", "i", "turn", "kind", "strips", *_ROUTINES)


def indented(lines: Sequence[str] | Iterator[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


class FunctionWriter:
    """Writes the body of one function. Variables with no definition are read from `places`."""

    def __init__(
        self,
        outputs: Sequence[Statement],
        definitions: Mapping[Variable, Value],
        places: Mapping[Variable, Place],
        data: Data,
    ) -> None:
        self._statements = schedule(outputs, definitions, places)
        self._definitions, self._places, self._data = definitions, places, data
        self._names = Names(RESERVED)
        self._symbols: dict[Variable, sp.Symbol] = {}
        self._loads: list[str] = []
        # What a loop writes or reads cannot be a local name.
        self._work: dict[Variable, Place] = {}
        looped = [statement for statement in self._statements if statement.family is not None]
        written = [statement.target for statement in looped]
        for variable in written + [v for statement in looped for v in variables(statement.value)]:
            if isinstance(variable, Variable) and variable in definitions:
                self._work.setdefault(variable, Place("m.work", len(self._work)))

    @property
    def work_rows(self) -> int:
        return len(self._work)

    def body(self) -> list[str]:
        lines: list[str] = []
        for alone, run in itertools.groupby(self._statements, lambda s: s.family is None):
            lines += (self._written_out if alone else self._loops)(list(run))
        return self._loads + lines or ["pass"]

    def _symbol(self, variable: Variable) -> sp.Symbol:
        if variable not in self._symbols:
            if variable in self._work:
                name = str(self._work[variable])
            else:
                name = self._names.new(variable.name)
                if variable not in self._definitions:
                    self._loads.append(f"{name} = {self._places[variable]}")
            self._symbols[variable] = sp.Symbol(name)
        return self._symbols[variable]

    def _written_out(self, statements: list[Statement]) -> Iterator[str]:
        exprs = [to_sympy(statement.value, self._symbol) for statement in statements]
        printer, note = Printer(exprs, self._names, self._data), ""
        for statement, expr in zip(statements, exprs, strict=True):
            if statement.note and statement.note != note:
                yield comment(note := statement.note)
            target = statement.target
            name = self._symbol(target).name if isinstance(target, Variable) else str(target)
            yield from printer.assign(name, expr)

    def _loops(self, statements: list[Statement]) -> Iterator[str]:
        families: dict[int | None, list[Statement]] = {}
        turns: list[tuple[int | None, int]] = []
        for statement in statements:
            members = families.setdefault(statement.family, [])
            turns.append((statement.family, len(members)))
            members.append(statement)
        runs = [list(run) for _, run in itertools.groupby(statements, lambda s: s.family)]
        if len(runs) <= 2 * len(families):
            for run in runs:
                before, turn = self._turn(run, {self._place(each.target) for each in run})
                loop = "strips" if suits_strips(run, self._place) else "range"
                yield from [self._heading(run), *before, f"for i in {loop}({len(run)}):"]
                yield from indented(turn)
            return
        # The families feed one another in turn, so a table gives the order.
        kinds = {family: kind for kind, family in enumerate(families)}
        lines = [
            f"kind = {self._index([kinds[family] for family, _ in turns], 'turn')}",
            f"i = {self._index([number for _, number in turns], 'turn')}",
        ]
        written = {self._place(statement.target) for statement in statements}
        for kind, members in enumerate(families.values()):
            before, turn = self._turn(members, written)
            yield from before
            lines += [f"if kind == {kind}:", *indented([self._heading(members), *turn])]
        yield f"for turn in range({len(turns)}):"
        yield from indented(lines)

    @staticmethod
    def _heading(members: list[Statement]) -> str:
        notes = list(dict.fromkeys(member.note for member in members if member.note))
        more = f", and {len(notes) - 1} more like it" if len(notes) > 1 else ""
        return comment(notes[0] + more if notes else "like statements")

    def _turn(self, members: list[Statement], written: set[Place]) -> tuple[list[str], list[str]]:
        """The lines before a loop that writes these places, and those in it."""
        target = self._operand([member.target for member in members])
        columns = list(zip(*(member.args for member in members), strict=True))
        operands = [self._operand(column) for column in columns]
        changing = {
            operand
            for operand, (first, *others) in zip(operands, columns, strict=True)
            if set(others) - {first}
            or (isinstance(first, Variable) and self._place(first) in written)
        }
        value = members[0].value
        expr = value.form.expr if isinstance(value, Term) else slot(0)
        expr = expr.xreplace({slot(i): operand for i, operand in enumerate(operands)})
        printer = Printer([expr], self._names, self._data)
        before = [
            line
            for part in costly_constants(expr, changing)
            for line in printer.assign(self._names.new("same"), part)
        ]
        return before, list(printer.assign(target.name, expr))

    def _operand(self, column: Sequence[Any]) -> sp.Expr:
        """One argument of a loop's statement, from what it is in each turn."""
        if not isinstance(column[0], Variable | Place):
            if len(set(column)) == 1:
                return fn.as_number(column[0])
            start = len(self._data.numbers)
            self._data.numbers += map(float, column)
            return sp.Symbol(f"m.numbers[{start} + i]")
        places = [self._place(entry) for entry in column]
        rows = [place.row for place in places if place.row is not None]
        return sp.Symbol(
            f"{places[0].array}[{self._index(rows, 'i')}]" if rows else places[0].array
        )

    def _place(self, entry: Variable | Place) -> Place:
        if isinstance(entry, Place):
            return entry
        return self._work[entry] if entry in self._definitions else self._places[entry]

    def _index(self, rows: list[int], counter: str) -> str:
        strides = {b - a for a, b in itertools.pairwise(rows)} or {0}
        if len(strides) > 1:
            self._data.indices += rows
            return f"m.indices[{len(self._data.indices) - len(rows)} + {counter}]"
        stride = strides.pop()
        text = f"{rows[0]} + {stride} * {counter}" if stride else str(rows[0])
        return re.sub(r"^0 \+ |(?<!\d)1 \* ", "", text).replace("+ -", "- ")

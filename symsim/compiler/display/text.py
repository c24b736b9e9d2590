"""Expressions as plain text, with the operators of Python."""

from collections.abc import Mapping, Sequence

import sympy as sp

from symsim.compiler.display import forms
from symsim.compiler.display.pieces import Piece, Run, code_of, gap, joined
from symsim.compiler.display.printing import Binding, Printed, Printer

_SPELLINGS = {" .* ": "*", " == ": " = "}
_LETTERS = {"normal": "N", "uniform": "U"}
_COSTS = {" + ": 0.2, " - ": 0.2, " and ": 0, " or ": 0, " @ ": 1.6, " * ": 0.5, "*": 1.6, "/": 1.2}


class Text(Printer):
    def __init__(
        self, names: Mapping[str, str] | None = None, letters: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(letters)
        self._names = names or {}

    def sign(self, name: str) -> Piece:
        code = _SPELLINGS.get(name, name)
        return Piece(code, len(code), _COSTS.get(code))

    def name(self, name: str) -> Run:
        return [self.word(self._names.get(name, name), is_ours=False)]

    def word(self, text: str, is_ours: bool) -> Piece:
        code = text if text.isprintable() else repr(text)[1:-1]
        return Piece(code, len(code))

    def number(self, value: float) -> Printed:
        code = f"{value + 0.0:.12g}"
        return [Piece(code, len(code))], Binding.SUM if value < 0 else Binding.ATOM

    def brackets(self, run: Run, kind: str = "()") -> Run:
        return [Piece(kind[0], 1, nesting=1), *run, Piece(kind[1], 1, nesting=-1)]

    def call(self, function: str, args: Sequence[sp.Basic]) -> Printed:
        name = self.word(_LETTERS.get(function, function), is_ours=True)
        return [name, *self.brackets(self.listed(args))], Binding.ATOM

    def quotient(self, above: Sequence[sp.Basic], below: Sequence[sp.Basic]) -> Run:
        top, bottom = (
            joined((self.run(factor, Binding.POWER) for factor in factors), [self.sign("*")])
            for factors in (above, below)
        )
        if not below:
            return top
        return [*top, self.sign("/"), *(self.brackets(bottom) if below[1:] else bottom)]

    def power(self, base: sp.Basic, exponent: sp.Basic) -> Printed:
        if exponent is sp.S.Half:
            return self.call("sqrt", [base])
        sides = (self.run(side, Binding.ATOM) for side in (base, exponent))
        return joined(sides, [self.sign("**")]), Binding.POWER

    def marked(self, base: sp.Basic, mark: str) -> Printed:
        return [*self.run(base, Binding.ATOM), self.sign(mark)], Binding.ATOM

    def element(self, whole: sp.Basic, index: str) -> Printed:
        return [*self.run(whole, Binding.ATOM), self.sign(f"[{index}]")], Binding.ATOM

    def cases(self, expr: sp.Piecewise) -> Printed:
        runs = [
            self.run(forms.words("otherwise {}", value))
            if condition is sp.true
            else self.run(forms.words("{} if {}", value, condition))
            for value, condition in expr.args
        ]
        return joined(runs, [self.sign(", "), gap(-1)]), Binding.CASES

    def matrix(self, rows: Sequence[Sequence[sp.Basic]]) -> Run:
        """One piece, with a line for each row."""
        cells = [[code_of(self.run(entry, Binding.OR)) for entry in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [", ".join(map(str.rjust, row, widths)) for row in cells]
        return [Piece("[[" + "],\n [".join(lines) + "]]", len(lines[0]) + 4)]

"""Expressions as text and as LaTeX. A user's name is always set as text."""

import sympy as sp
from sympy.printing.latex import LatexPrinter, greek_letters_set
from sympy.printing.str import StrPrinter

_ESCAPES = {
    **{character: "\\" + character for character in "_{}%#&$ "},
    **{character: "{" + character + "}" for character in "<>-'"},
    "\\": r"\backslash{}",
    "^": r"\hat{}",
    "~": r"{\sim}",
}
# These have no command of their own in LaTeX.
_NOT_COMMANDS = {"omicron"}


def latex_name(name: str) -> str:
    if name in greek_letters_set - _NOT_COMMANDS:
        return f"{{\\{name}}}"
    if len(name) == 1 and name.isalpha():
        return name
    return r"\mathrm{" + "".join(_ESCAPES.get(c, c if c.isprintable() else "?") for c in name) + "}"


class _Latex(LatexPrinter):
    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        return latex_name(symbol.name)

    def _print_Float(self, number: sp.Float) -> str:
        return str(super()._print_Float(sp.Float(f"{float(number):.6g}")))


class _Text(StrPrinter):
    def _print_Float(self, number: sp.Float) -> str:
        return f"{float(number):.12g}"


def latex(expr: sp.Basic) -> str:
    return str(_Latex().doprint(expr))


def text(expr: sp.Basic) -> str:
    return str(_Text().doprint(expr))

"""One expression or name as text or as LaTeX. `page` shows whole lines."""

import sympy as sp

from symsim.compiler.display.latex import Latex
from symsim.compiler.display.pieces import code_of
from symsim.compiler.display.symbols import latex_name
from symsim.compiler.display.text import Text

__all__ = ["latex", "latex_name", "text"]


def latex(expr: sp.Basic) -> str:
    return code_of(Latex().run(expr))


def text(expr: sp.Basic) -> str:
    return code_of(Text().run(expr))

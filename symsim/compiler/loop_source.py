"""The functions that solve algebraic loops by Newton's method, as source."""

from codegen.symbolic import functions as fn
from codegen.symbolic.emit import RESERVED, indented
from codegen.symbolic.printer import Data, Names, Printer
from codegen.symbolic.residuals import newton_terms
from symsim.runtime.solvers.newton import given_rows, work_size


def write_loops(data: Data, work_rows: int) -> tuple[list[list[str]], int]:
    """The lines of each loop that is called, and the rows of work with theirs added.

    A loop's matrix is too large for the stack. Each has its own rows, as one may call another.
    """
    functions: list[list[str]] = []
    while len(functions) < len(data.loops):
        loop = list(data.loops)[len(functions)]
        functions.append(_function(loop, data, work_rows))
        work_rows += work_size(len(loop.unknowns))
    return functions, work_rows


def _function(loop: fn.Loop, data: Data, first_row: int) -> list[str]:
    n, unknowns = len(loop.unknowns), [symbol.name for symbol in loop.unknowns]
    inputs, terms = [symbol.name for symbol in loop.inputs], newton_terms(loop)
    printer = Printer(terms, Names([*RESERVED, *unknowns, *inputs]), data)
    turn = [f"{name} = work[{i}]" for i, name in enumerate(unknowns)]
    for row, term in zip(given_rows(n), terms, strict=True):
        turn += printer.assign(f"work[{row}]", term) if term != 0 else []
    body = [
        '"""A loop\'s residuals, their rounding errors and slopes, for Newton\'s method."""',
        f"work = section(m.work, {first_row}, {work_size(n)})",
        *(f"work[{i}] = {name}" for i, name in enumerate(unknowns)),
        f"start_newton(work, {n})",
        "while True:",
        *indented(turn),
        f"    if not improve(work, {n}):",
        f"        return {''.join(f'work[{i}], ' for i in range(n)).rstrip()}",
    ]
    head = f"def {data.loop_name(loop)}({', '.join(['m', *unknowns, *inputs])}):"
    return ["@compiled", head, *indented(body)]

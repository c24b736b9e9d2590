"""A task's program as a module: of Python itself, or of what numba is to compile."""

import ast
import functools
from typing import Any

from codegen.native.module import import_source
from symsim.compiler.tasks import machine
from symsim.compiler.tasks.liveness import checked_helper, lasting_locals
from symsim.compiler.tasks.programs import HEADER, Program
from symsim.runtime.kernel.state import World
from symsim.taskcode import syntax


class Lowering:
    """`source` is the latest module that was made, to which numba's errors refer."""

    def __init__(self, program: Program) -> None:
        self._program, self.source = program, ""

    @functools.cached_property
    def kinds(self) -> dict[str, machine.Kind]:
        """Of the locals that it keeps on the stack, in their order there."""
        from codegen.native.backend.frontend import local_types

        if not (lasting := lasting_locals(self._program.body)):
            return {}
        straight = machine.without_yields("task", self._program.body)
        found = local_types(self._module([straight], is_for_numba=True).task, World)
        return {name: machine.kind_of(found[name]) for name in lasting if name in found}

    def state_machine(self, is_for_numba: bool) -> Any:
        functions = machine.state_machine("task", self._program.body, self.kinds)
        return self._module(functions, is_for_numba).task

    def _module(self, own: list[ast.FunctionDef], is_for_numba: bool) -> Any:
        plain = (each for each in self._program.functions[:-1] if not syntax.has_yield(each))
        *others, main = [*map(checked_helper, plain), *own]
        head = HEADER + self._program.prelude
        if is_for_numba:
            # Only here, since it imports numba.
            from symsim.compiler.tasks.translation.statements import translated

            definitions, (*others, main) = translated([*others, main])
            head += definitions
        texts = [f"@general\n{syntax.text([each])}" for each in others]
        self.source = "\n\n\n".join([head, *texts, syntax.text([main]) + "\n"])
        return import_source(self.source)


def as_generator(program: Program) -> Any:
    """The function as the user wrote it, under the user's own file names and lines."""
    names = vars(import_source(HEADER + program.prelude)).copy()
    for function, file in zip(program.functions, program.code.files, strict=True):
        tree = ast.Module([function], [])
        # Our nodes took their positions from their parents, and Python wants each to be a range.
        for node in ast.walk(tree):
            if hasattr(node, "lineno"):
                vars(node).update(end_lineno=node.lineno, col_offset=0, end_col_offset=0)
        exec(compile(tree, file, "exec"), names)
    return names["task"]

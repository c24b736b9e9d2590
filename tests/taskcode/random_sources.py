"""Writes the source of a random task or component.

A task's module has `task(rt, s, out)` and `state()`. A component's has the class `Part`, and takes
`Component`, `State` and `Output` from whoever runs it.
"""

import ast

from tests.taskcode.python_oracle import PERIOD
from tests.taskcode.random_expressions import ELEMENTS, MATRICES, Term
from tests.taskcode.random_statements import Statements, indented


class Writer(Statements):
    def source(self):
        head = ["import math", "import numpy as np", *self._constants()]
        state = self._state()
        self._add("ctx.now" if self.is_component else "rt.now", {"float"}, read_only=True)
        body = self.define() + (self.define_array() if self.has_arrays else [])
        while self.left > 0:
            body += self.statement()
        changing = [name for name in self.scope if name not in self.read_only]
        for name in [name for name in changing if "." not in name][-2:]:
            body += self._observed(Term(name, self.scope[name]))
        for name in state:
            body += self._observed(Term(f"{self.owner}.{name}", self.scope[f"{self.owner}.{name}"]))
        main = self._component(state, body) if self.is_component else self._task(state, body)
        return ast.unparse(ast.parse("\n".join([*head, *self.functions, *main]))) + "\n"

    def _task(self, state, body):
        values = ", ".join(f"{name!r}: {value}" for name, (_, value) in state.items())
        return [f"def state(): return {{{values}}}", "def task(rt, s, out):", *indented(body)]

    def _component(self, state, body):
        lines = [
            f"{name} = State({value}{f', dtype={kind}' * (kind in ('int', 'bool'))})"
            for name, (kind, value) in state.items()
        ]
        lines += [f"{name} = Output(0.0)" for name in self.outputs]
        if self.chance(0.5):
            lines += ["def on_step(self, ctx):", *indented(body)]
        else:
            lines += [
                "def on_event(self, ctx):",
                *indented([f"ctx.schedule(after={PERIOD})", *body]),
            ]
        return ["class Part(Component):", *indented(lines + self.methods)]

    def _constants(self):
        kinds = self.random.sample(self.scalar_types, 2)
        kinds += ["float64[3]"] * (self.has_arrays and self.chance(0.3))
        return [
            f"{self._add(self._new('C'), {kind}, read_only=True)} = {self.literal(kind)}"
            for kind in kinds
        ]

    def _state(self):
        kinds = [each for each in self.scalar_types if each.startswith("np.")] + ["np.int64"]
        kinds = [
            "float",
            self.random.choice(["int", "int", "bool"] if self.is_component else kinds),
        ]
        if self.has_arrays:
            kinds.append("float64[3]")
            others = [f"{self.random.choice(ELEMENTS)}[3]", *MATRICES]
            if self.chance(0.5):
                kinds.append("float64[3]" if self.is_component else self.random.choice(others))
        state = {self._new("x"): (kind, self.literal(kind)) for kind in kinds}
        for name, (kind, _) in state.items():
            self._add(f"{self.owner}.{name}", {kind})
        return state

"""Rewrites one function of a task, statement by statement. `rewrite` adds the expressions."""

import ast
import inspect
import types
from collections.abc import Mapping
from typing import Any

from symsim.taskcode import calls, introspection
from symsim.taskcode.code import Builder, Text, Token
from symsim.taskcode.statics import Statics
from symsim.taskcode.syntax import has_yield, parsed

_RESERVED = {
    "rt",
    "api",
    "codes",
    "draws",
    "stack",
    "np",
    "math",
    "cmath",
    "view",
    "read_only_view",
}
_RESERVED |= {"float", "int", "bool", "len", "min", "range", "complex", "Exception"}
_PLAIN = (ast.Assign, ast.AugAssign, ast.Expr, ast.Return, ast.Pass, ast.Break, ast.Continue)
_SYNC = "if not rt.fresh:\n    api.prepare(rt, codes.SYNC, 0, 0.0)\n    yield"
_SEGMENTS = """
def task(rt):
    segment = 1
    while True:
        SYNC
        duration = CALL
        segment = api.next_segment(rt, segment)
        if rt.pause:
            yield
        if duration == -math.inf:
            return
        api.prepare(rt, _EXECUTE, 0, float(duration))
        yield
"""


def local_name(name: str) -> str:
    return (
        f"v{name}_"
        if name in _RESERVED or name.startswith(("_", "task")) or name.endswith("_")
        else name
    )


def users_name(local: str) -> str:
    return local[1:-1] if local.endswith("_") else local


def _is_remark(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class StatementRewriter(ast.NodeTransformer):
    """`role` is "task", "segment", "function" or "component". A helper has its caller's."""

    def __init__(
        self,
        code: Builder,
        function: types.FunctionType,
        bindings: Mapping[str, Any],
        role: str,
        is_helper: bool = False,
    ) -> None:
        self._code, self._function, self._role, self._is_helper = code, function, role, is_helper
        self._tree = introspection.parse(function, code.whose)
        self._statics = Statics(code, function, self._tree, bindings)
        self._may_yield = role == "task" and (
            not is_helper or inspect.isgeneratorfunction(function)
        )
        self._block: list[ast.stmt] = []
        self._is_fresh = self._reads = self._has_read = False
        self._temporaries = 0
        self._starts = sorted(
            (node.lineno, node.col_offset)
            for top in self._tree.body
            for node in ast.walk(top)
            if isinstance(node, ast.stmt) and not _is_remark(node)
        )
        self._afterwards: list[ast.stmt] = []  # What the present statement calls for.

    def add(self) -> str:
        """Append the function to the code, and return its new name."""
        tree, code = self._tree, self._code
        if tree.args.vararg or tree.args.kwarg:
            raise self._statics.refusal(
                tree, f"uses {tree.name!r}, which has * or **", "Name each parameter."
            )
        body = self._statements(tree.body)
        is_main = not self._is_helper and self._role != "segment"
        if self._role == "segment" and not self._is_helper:
            body.append(parsed("return -math.inf"))
        if self._may_yield and self._is_helper and not any(map(has_yield, body)):
            body.append(parsed("if False: yield"))
        stem = "".join(c if f"a{c}".isidentifier() else "_" for c in self._function.__name__)
        name = "task" if is_main else f"task_{stem}_{len(code.functions)}"
        parameters = ", ".join(["rt", *map(local_name, self._statics.parameters)])
        function = ast.copy_location(parsed(f"def {name}({parameters}): pass"), tree)
        function.body = body or [ast.Pass()]
        code.functions.append(function)
        code.files.append(self._function.__code__.co_filename)
        if self._has_read:
            code.reading.add(name)
        if self._role == "segment" and not self._is_helper:
            sync = _SYNC.replace("\n", "\n        ") if self._has_read else "pass"
            code.functions.append(
                parsed(_SEGMENTS.replace("SYNC", sync, 1).replace("CALL", f"{name}(rt, segment)"))
            )
            code.files.append("<segments>")
        return name

    def _statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        outer, self._block = self._block, []
        for node in body:
            if _is_remark(node):
                continue
            first = len(self._block)
            self._block.append(parsed(f"rt.line = {len(self._code.lines)}"))
            self._code.lines.append(self._statics.line(node))
            number = self._starts.index((node.lineno, node.col_offset)) + 1
            self._code.statements.append(f"{self._function.__name__} {number}")
            self._statement(node)
            self._block += self._afterwards
            self._afterwards = []
            for new in self._block[first:]:
                ast.copy_location(new, node)
        block, self._block = self._block, outer
        return block or [ast.Pass()] * bool(body)

    def _emit(self, node: ast.stmt | ast.expr) -> None:
        """Before a statement that reads a signal, the plant must have come to this moment."""
        if self._reads and self._may_yield and not self._is_fresh:
            self._block.append(parsed(_SYNC))
            self._is_fresh = True
        self._reads = False
        self._block.append(ast.Expr(node) if isinstance(node, ast.expr) else node)
        called = (
            ast.unparse(inner.func) for inner in ast.walk(node) if isinstance(inner, ast.Call)
        )
        if has_yield(node) or any(
            name.startswith(("task", "api.write", "api.toggle")) for name in called
        ):
            self._is_fresh = False

    def _statement(self, node: ast.stmt) -> None:
        self._check_order(node)
        if isinstance(node, ast.AnnAssign):
            node = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        if isinstance(node, ast.If | ast.While | ast.For):
            self._compound(node)
        elif isinstance(node, ast.Raise):
            self._emit(parsed("raise Exception"))
        elif isinstance(node, ast.Assert):
            self._emit(parsed("if not TEST: raise Exception", TEST=self.visit(node.test)))
        elif (
            isinstance(node, ast.Expr)
            and isinstance(node.value, ast.Call)
            and self._statics.value(node.value.func) is print
        ):
            self._print(node.value)
        elif isinstance(node, ast.Return) and not self._is_helper and self._role != "function":
            value = self.visit(node.value) if node.value else parsed("-math.inf")
            self._emit(ast.Return(value) if self._role == "segment" else value)
            self._block += [ast.Return(None)] * (self._role == "task")
        elif isinstance(node, _PLAIN):
            new = self.generic_visit(node)
            if not (isinstance(new, ast.Expr) and isinstance(new.value, ast.Constant | ast.Name)):
                self._emit(new)  # type: ignore[arg-type]
        else:
            word = ast.unparse(node).split()[0].rstrip(":")
            mend = "Tasks have assignments, calls, if, for, while, raise and assert."
            raise self._statics.refusal(node, f"uses `{word}`, which cannot be compiled", mend)

    def _check_order(self, node: ast.stmt) -> None:
        """A yield is moved before its statement, so nothing that it could change may precede it."""
        value = (
            getattr(node, "value", None)
            or getattr(node, "test", None)
            or getattr(node, "iter", None)
        )
        parts: list[Any] = list(ast.walk(value)) if value else []
        pauses = [part for part in parts if isinstance(part, ast.Yield | ast.YieldFrom)]
        called = [part.func for part in parts if isinstance(part, ast.Call)]
        for pause in pauses:
            start = pause.lineno, pause.col_offset
            earlier = [
                p
                for p in parts
                if isinstance(p, ast.Call | ast.Attribute)
                and p not in called
                and (p.end_lineno, p.end_col_offset) <= start
            ]
            if isinstance(node, ast.AugAssign) and isinstance(pause, ast.YieldFrom):
                earlier += [p for p in ast.walk(node.target) if isinstance(p, ast.Attribute)]
            if any(
                isinstance(p, ast.Call) or isinstance(self._statics.value(p.value), Token)
                for p in earlier
            ):
                raise self._statics.refusal(
                    node, "yields in the middle of an expression", "Give the yield its own line."
                )

    def _compound(self, node: ast.If | ast.While | ast.For) -> None:
        if isinstance(node, ast.If):
            new: Any = ast.If(self.visit(node.test), [], [])
        elif isinstance(node, ast.For):
            new = ast.For(self.visit(node.target), self.visit(node.iter), [], [])
        else:
            new = ast.While(ast.Constant(True), [], [])
        self._emit(new)
        body = node.body
        if isinstance(node, ast.While):
            # The test moves inside, where it can be preceded by what it needs.
            leave = ast.copy_location(
                ast.If(
                    ast.UnaryOp(ast.Not(), node.test), [ast.copy_location(ast.Break(), node)], []
                ),
                node,
            )
            body = (
                body if isinstance(node.test, ast.Constant) and node.test.value else [leave, *body]
            )
        for name, part in (("body", body), ("orelse", node.orelse)):
            self._is_fresh = False
            setattr(new, name, self._statements(part))
        self._is_fresh = False
        if isinstance(node, ast.While):
            new.body.insert(0, parsed("if api.is_endless(rt): raise Exception"))
        if node.orelse and (
            isinstance(node, ast.While) or (isinstance(node, ast.For) and has_yield(new))
        ):
            raise self._statics.refusal(node, "has a loop with `else`", "Use a flag.")

    def _print(self, call: ast.Call) -> None:
        options = {keyword.arg: getattr(keyword.value, "value", None) for keyword in call.keywords}
        texts: list[Text] = []
        for number, argument in enumerate(call.args):
            texts += [Text(str(options.get("sep", " ")))] * bool(number)
            for part in argument.values if isinstance(argument, ast.JoinedStr) else [argument]:
                spec = getattr(part, "format_spec", None)
                value = self.visit(part.value if isinstance(part, ast.FormattedValue) else part)
                if isinstance(value, ast.Constant):
                    texts.append(Text(str(value.value)))
                    continue
                texts.append(
                    Text(None, "".join(str(each.value) for each in spec.values) if spec else "")
                )
                self._emit(parsed(calls.PRINT_VALUE, Value=value))
        self._emit(parsed(calls.PRINT, Text=ast.Constant(len(self._code.texts))))
        self._code.texts.append([*texts, Text(str(options.get("end", "\n")))])

    def _kept(self, value: ast.expr) -> ast.expr:
        self._temporaries += 1
        self._emit(parsed(f"_value{self._temporaries} = VALUE", VALUE=value))
        return ast.Name(f"_value{self._temporaries}", ast.Load())

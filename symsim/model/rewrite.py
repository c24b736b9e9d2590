"""Rewrites one function of a task, statement by statement. See `capture`."""

import ast
import inspect
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from symsim.errors import suggestion
from symsim.model import calls, surroundings
from symsim.model.capture import Code, NameOf, StateField, Text, Token
from symsim.model.expressions import is_real
from symsim.model.objects import Controller
from symsim.model.statics import DYNAMIC, Statics, parsed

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
_CONDITIONAL = (ast.BoolOp, ast.IfExp, ast.ListComp)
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
        api.prepare(rt, codes.EXECUTE, 0, float(duration))
        yield
"""


def _local(name: str) -> str:
    return (
        f"v{name}_"
        if name in _RESERVED or name.startswith(("_", "task")) or name.endswith("_")
        else name
    )


def _yields(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(node))


class Rewriter(ast.NodeTransformer):
    """`role` is "task", "segment", "policy", or that of the function which calls a helper."""

    def __init__(
        self,
        code: Code,
        function: types.FunctionType,
        bindings: Mapping[str, Any],
        role: str,
        is_helper: bool = False,
    ) -> None:
        self._code, self._function, self._role, self._is_helper = code, function, role, is_helper
        self._tree = surroundings.parse(function, code.whose)
        self._statics = Statics(code, function, self._tree, bindings)
        self._may_yield = role == "task" and (
            not is_helper or inspect.isgeneratorfunction(function)
        )
        self._block: list[ast.stmt] = []
        self._is_fresh = self._reads = self._has_read = False
        self._temporaries = 0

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
        if self._may_yield and self._is_helper and not any(map(_yields, body)):
            body.append(parsed("if False: yield"))
        stem = "".join(c if f"a{c}".isidentifier() else "_" for c in self._function.__name__)
        name = "task" if is_main else f"task_{stem}_{len(code.functions)}"
        parameters = ", ".join(["rt", *map(_local, self._statics.parameters)])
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
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue
            first = len(self._block)
            self._block.append(parsed(f"rt.line = {len(self._code.lines)}"))
            self._code.lines.append(self._statics.line(node))
            self._statement(node)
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
        if _yields(node) or any(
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
        elif isinstance(node, ast.Return) and not self._is_helper and self._role != "policy":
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
            isinstance(node, ast.While) or (isinstance(node, ast.For) and _yields(new))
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
                self._emit(parsed("api.show(rt, VALUE)", VALUE=value))
        self._emit(parsed(f"api.ask(rt, codes.PRINT, 0, {len(self._code.texts)}.0, 0.0)"))
        self._code.texts.append([*texts, Text(str(options.get("end", "\n")))])

    def _kept(self, value: ast.expr) -> ast.expr:
        self._temporaries += 1
        self._emit(parsed(f"_value{self._temporaries} = VALUE", VALUE=value))
        return ast.Name(f"_value{self._temporaries}", ast.Load())

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(
            node,
            ast.Lambda
            | ast.Dict
            | ast.DictComp
            | ast.Set
            | ast.SetComp
            | ast.JoinedStr
            | ast.Await
            | ast.NamedExpr,
        ):
            raise self._statics.refusal(
                node,
                f"uses {ast.unparse(node)}, which cannot be compiled",
                "Use numbers, arrays and tuples.",
            )
        if isinstance(node, _CONDITIONAL) and _yields(node):
            raise self._statics.refusal(
                node, "yields inside an expression that may skip it", "Give the yield its own line."
            )
        return super().generic_visit(node)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        return self.generic_visit(ast.copy_location(ast.ListComp(node.elt, node.generators), node))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        value = self._statics.value(node)
        return (
            ast.Name(_local(node.id), node.ctx)
            if value is DYNAMIC
            else self._statics.expression(value, node)
        )

    def visit_Subscript(self, node: ast.Subscript | ast.Attribute) -> ast.AST:
        base = self._statics.value(node.value)
        if not isinstance(node.ctx, ast.Load) and isinstance(base, np.ndarray | list):
            mend = "What a task takes from around it is read-only. Put it in state=."
            raise self._statics.refusal(node, f"changes {ast.unparse(node.value)}", mend)
        value = self._statics.value(node)
        return (
            self.generic_visit(node) if value is DYNAMIC else self._statics.expression(value, node)
        )

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        base = self._statics.value(node.value)
        if base not in (Token.RT, Token.JOB) if isinstance(base, Token) else True:
            return self.visit_Subscript(node)
        if node.attr == "now":
            return parsed("api.now(rt)")
        if base is Token.JOB and node.attr in calls.ATTRIBUTES:
            return parsed(calls.METHODS[node.attr].template, Task=parsed("api.Reference(-1)"))
        if base is Token.RT and node.attr in calls.METHODS:
            raise self._statics.refusal(
                node, f"does not call {ast.unparse(node)}", "Add its parentheses."
            )
        raise self._unknown(
            node, ["now", *(calls.METHODS if base is Token.RT else calls.ATTRIBUTES)]
        )

    def _unknown(self, node: ast.Attribute, known: list[str]) -> Exception:
        hint = suggestion(node.attr, known)
        return self._statics.refusal(node, f"uses {ast.unparse(node)}, which does not exist", hint)

    def _method_of(self, node: ast.AST | None) -> str | None:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
            return None
        return node.func.attr if self._statics.value(node.func.value) is Token.RT else None

    def _bind(self, signature: inspect.Signature, call: ast.Call) -> dict[str, Any]:
        try:
            bound = signature.bind(
                *call.args, **{str(keyword.arg): keyword.value for keyword in call.keywords}
            )
        except TypeError as error:
            mend = f"Its parameters are {', '.join(signature.parameters)}."
            raise self._statics.refusal(
                call, f"calls {ast.unparse(call.func)} wrongly: {error}", mend
            ) from None
        return dict(bound.arguments)

    def _arguments(self, method: calls.Method, call: ast.Call) -> dict[str, ast.expr]:
        given, parts = self._bind(method.signature, call), {}
        for name, parameter in method.signature.parameters.items():
            if name not in given:
                parts[name.capitalize()] = parsed(parameter.default)
                continue
            node = given[name]
            known = (
                self._statics.evaluated(node)
                if name == "signal" or isinstance(node, ast.Constant)
                else self._statics.value(node)
            )
            if isinstance(known, str) and name in calls.OBJECTS:
                known = NameOf(known, self._statics.line(node))
            is_known = (known is not DYNAMIC and not isinstance(node, ast.Constant)) or isinstance(
                known, NameOf
            )
            parts[name.capitalize()] = (
                self._statics.expression(known, node) if is_known else self.visit(node)
            )
        return parts

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function: Any = node.func
        if name := self._method_of(node):
            assert isinstance(function, ast.Attribute)
            if name != "step" and name not in calls.METHODS:
                raise self._unknown(function, [*calls.METHODS, "step"])
            if name == "step" or (
                calls.METHODS[name].waits and (self._role != "segment" or name == "execute")
            ):
                mend = (
                    f"Write yield {ast.unparse(node)}."
                    if self._role == "task"
                    else "Return the time."
                )
                raise self._statics.refusal(node, f"calls rt.{name} without yield", mend)
            parts = self._arguments(calls.METHODS[name], node)
            self._reads |= name == "read"
            self._has_read |= name == "read"
            return parsed(calls.METHODS[name].template, **parts)
        stream = function.value if isinstance(function, ast.Attribute) else None
        if (
            isinstance(stream, ast.Attribute)
            and stream.attr == "random"
            and self._statics.value(stream.value) is Token.RT
        ):
            options = [
                ast.keyword(keyword.arg, self.visit(keyword.value)) for keyword in node.keywords
            ]
            args = [parsed("rt"), *map(self.visit, node.args)]
            return ast.copy_location(
                ast.Call(parsed(f"draws.{function.attr}"), args, options), node
            )
        if helper := surroundings.plain_function(self._statics.value(function)):
            if inspect.isgeneratorfunction(helper):
                mend = f"Write yield from {ast.unparse(node)}."
                raise self._statics.refusal(node, f"calls {helper.__name__}, which yields", mend)
            return self._call_helper(helper, node)
        return self.generic_visit(node)

    def _call_helper(self, helper: types.FunctionType, call: ast.Call) -> ast.expr:
        """Numbers and arrays are passed. All else that is known goes into a copy of it."""
        signature, code = inspect.signature(helper), self._code
        given, bindings, args = self._bind(signature, call), {}, [parsed("rt")]
        for name, parameter in signature.parameters.items():
            node = given.get(name)
            if isinstance(node, tuple | dict):
                raise self._statics.refusal(
                    call, f"calls {helper.__name__}, which has * or **", "Name each parameter."
                )
            known = (
                parameter.default
                if node is None
                else node.value
                if isinstance(node, ast.Constant)
                else self._statics.value(node)
            )
            is_scalar_state = isinstance(known, StateField) and not np.ndim(known.initial)
            if (
                known is DYNAMIC
                or is_scalar_state
                or is_real(known)
                or isinstance(known, np.ndarray)
            ):
                args.append(
                    self.visit(node)
                    if node
                    else self._statics.expression(known, call, (helper, name))
                )
            else:
                bindings[name] = known
        key = (helper, *((name, id(value)) for name, value in bindings.items()))
        if key not in code.helpers:
            code.helpers[key] = None
            code.kept.append(bindings)
            code.helpers[key] = Rewriter(code, helper, bindings, self._role, is_helper=True).add()
        if (name := code.helpers[key] or "") == "":
            raise self._statics.refusal(
                call, f"calls {helper.__name__} from within itself", "Use a loop."
            )
        is_plain_reader = name in code.reading and not inspect.isgeneratorfunction(helper)
        self._reads |= is_plain_reader
        self._has_read |= is_plain_reader
        return ast.Call(parsed(name), args, [])

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        call = node.value
        helper = (
            surroundings.plain_function(self._statics.value(call.func))
            if isinstance(call, ast.Call)
            else None
        )
        if not (self._may_yield and helper and inspect.isgeneratorfunction(helper)):
            mend = "`yield from` takes a call of a function that yields, outside segments."
            raise self._statics.refusal(node, f"has {ast.unparse(node)}", mend)
        assert isinstance(call, ast.Call)
        return self._kept(ast.YieldFrom(self._call_helper(helper, call)))

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        name, call = self._method_of(node.value), node.value
        if not (self._may_yield and name and isinstance(call, ast.Call)):
            mend = "Yield a call of rt, such as rt.execute(seconds). A helper needs `yield from`."
            raise self._statics.refusal(node, f"has {ast.unparse(node)}", mend)
        if name == "step":
            return self._step(call)
        if name not in calls.METHODS or not calls.METHODS[name].waits:
            return self.visit_Call(call)
        method = calls.METHODS[name]
        parts = self._arguments(method, call)
        if method.result:
            parts = {
                key: value if isinstance(value, ast.Name) else self._kept(value)
                for key, value in parts.items()
            }
        self._emit(parsed(method.template, **parts))
        self._emit(ast.Yield(None))
        return self._kept(parsed(method.result, **parts)) if method.result else ast.Constant(None)

    def _step(self, call: ast.Call) -> ast.expr:
        controller = self._statics.value(call.args[0]) if call.args else None
        if not isinstance(controller, Controller) or len(call.args) != 1 + len(controller.inputs):
            mend = "Give it what kernel.controller returned, and a value for each input."
            raise self._statics.refusal(call, f"has {ast.unparse(call)}", mend)

        def channel(*origin: Any) -> ast.expr:
            return self._statics.expression(origin[-1], call, (id(controller), *origin[:-1]))

        for i, value in enumerate([self._kept(self.visit(argument)) for argument in call.args[1:]]):
            self._emit(
                parsed(
                    "api.write(rt, TO, VALUE)",
                    TO=channel("in", i, controller.inputs[i]),
                    VALUE=value,
                )
            )
        self._emit(parsed("api.toggle(rt, TO)", TO=channel("toggle", controller.toggle)))
        results = [
            parsed("api.read(rt, FROM)", FROM=channel("out", i, output))
            for i, output in enumerate(controller.outputs)
        ]
        self._reads = True
        return self._kept(results[0] if len(results) == 1 else ast.Tuple(results, ast.Load()))

"""A task's program as what the kernel calls: machine code, or Python for a debugger."""

import ast
import ctypes
import functools
import pickletools
import re
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import Any

from codegen.native import library
from codegen.native.module import import_source
from codegen.native.routine import General
from symsim.compiler.tasks import machine
from symsim.compiler.tasks.liveness import lasting_locals
from symsim.compiler.tasks.programs import HEADER, Program
from symsim.errors import ModelError
from symsim.runtime.kernel import api
from symsim.runtime.kernel.state import World
from symsim.taskcode import syntax


class _Lowered(General):
    """Lowers the program only if its machine code is not in the cache: that takes numba.

    Its `notes` are the kinds of the locals that it keeps on the stack, in their order there.
    """

    def __init__(self, program: Program) -> None:
        self._program, self.__name__, self.source = program, "task", ""

    @functools.cached_property
    def function(self) -> Any:  # type: ignore[override]
        from codegen.native.backend.frontend import local_types

        program = self._program
        plain = [function for function in program.functions[:-1] if not syntax.has_yield(function)]
        head = "\n\n\n".join(
            [
                HEADER + program.prelude,
                *(f"@general\n{syntax.text([function])}" for function in plain),
                "",
            ]
        )
        types = {}
        if lasting := lasting_locals(program.body):
            self.source = head + machine.without_yields("task", program.body)
            found = local_types(import_source(self.source).task, World)
            types = {name: found[name] for name in lasting if name in found}
        self.notes = {name: machine.kind_of(kind) for name, kind in types.items()}
        self.source = head + machine.state_machine("task", program.body, types)
        return import_source(self.source).task.function


def compile_task(program: Program, content: str, announce: Any) -> library.Entry:
    routine = _Lowered(program)
    try:
        return library.load(
            [routine], 1, content + HEADER + program.prelude + program.text, announce
        )[0]
    except machine.UnstorableError as error:
        local, kind = error.args
        what = f"keeps {local.strip('_')!r} across a yield, and it is {kind or 'of several types'}"
        mend = "Only numbers, arrays and tuples last, and each local keeps one type."
        raise program.code.refusal(what, mend, program.code.lines[0]) from None
    except Exception as error:
        origin = traceback.extract_tb(error.__traceback__)[-1].filename
        if not {"numba", "llvmlite"} & {type(error).__module__.split(".")[0], *Path(origin).parts}:
            raise
        raise _refusal(program, routine.source, str(error) or repr(error)) from None


def _refusal(program: Program, source: str, report: str) -> ModelError:
    """From numba's report, the innermost line of the user's and the first thing that it says."""
    report = re.sub(r"\x1b\[[0-9;]*m", "", report)
    name, lines = import_source(source).__name__, source.splitlines()
    number = re.search(rf"{name}>\"?(?:, line | \()(\d+)", report)
    marks = re.findall(r"rt\.line = (\d+)", "\n".join(lines[: int(number[1])])) if number else []
    line = program.code.lines[int(marks[-1]) if marks else 0]
    said = [
        text.strip()
        for text in report.splitlines()
        if text.strip() and not text.startswith("Failed in")
    ]
    reason = " ".join(said[:2] if said[0].endswith(":") else said[:1]).replace(">>> ", "")
    mend = f"numba says: {reason[:240]}"
    if "Channel" in reason and "routine(" not in reason and "code" not in reason:
        mend = "A signal has a value only through rt.read(signal)."
    elif "Reference(" in reason and "Unknown attribute" not in reason:
        mend = "A kernel is no number. Write rt.node(network, kernel) for that."
    elif "_replace" in reason:
        mend = "Make a new record, with all its fields."
    elif "'NoneType' object has no attribute 'args'" in reason or (
        "readonly" in reason and "Unknown attribute" not in reason
    ):
        return program.code.refusal("changes an array that is read-only", "Change a copy.", line)
    elif "Unknown attribute" in reason and "Message" in reason:
        mend = f"A message has {', '.join(api.Message._fields)}."
    elif "Unknown attribute" in reason and "'code'" not in reason and "routine(" not in reason:
        mend += " A message holds a record only if its network has message=."
    elif "Unknown attribute 'code'" in reason or "routine(" in reason:
        mend = "One of rt's methods is given the wrong kind of thing."
    elif "setitem" in reason or "getitem" in reason:
        mend += " An index must be an integer: in state=, that is np.int64(0)."
    elif "_impl" in reason or "matmul" in reason:
        mend += " Matrix products need floats on both sides."
    return program.code.refusal(f"cannot be compiled at `{line.text()}`", mend, line)


class PlainTask:
    """Runs a program as the generator that it is, under the user's own file names and lines."""

    def __init__(self, program: Program) -> None:
        self._names = vars(import_source(HEADER + program.prelude)).copy()
        for function, file in zip(program.functions, program.code.files, strict=True):
            exec(compile(_ordered(ast.Module([function], [])), file, "exec"), self._names)
        self._jobs: dict[tuple[int, int], Generator[None, None, None]] = {}

    def __call__(self, world: World) -> None:
        key = world.address, world.current
        try:
            is_new = not world.resume or key not in self._jobs
            job = self._names["task"](world) if is_new else self._jobs[key]
            if not isinstance(job, Generator):
                return api.complete(world, job or 0.0)
            self._jobs[key] = job
            next(job)
            world.resume = 1
            api.suspend(world)
        except StopIteration:
            api.complete(world, 0.0)
        except Exception as error:
            vars(world)["raised"] = error


class LoweredTask:
    """Runs a program's state machine as Python."""

    def __init__(self, program: Program) -> None:
        lowered = _Lowered(program)
        self._function = lowered.function if syntax.has_yield(program.functions[-1]) else None
        self._plain, self.notes = PlainTask(program), lowered.notes

    def __call__(self, world: World) -> None:
        try:
            (self._function or self._plain)(world)
        except Exception as error:
            vars(world)["raised"] = error


def _ordered(tree: ast.Module) -> ast.Module:
    """Our nodes took their positions from their parents, and Python wants each to be a range."""
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            node.end_lineno, node.col_offset, node.end_col_offset = node.lineno, 0, 0  # type: ignore[attr-defined]
    return tree


def describe_exception(world: World) -> str:
    """The class and message of what a task raised, or nothing if that was its own `raise`."""
    if error := vars(world).pop("raised", None):
        return "" if type(error) is Exception else f"{type(error).__name__}: {error}"
    if not world.exception:
        return ""
    # numba keeps the exception pickled in the machine code. Its strings are enough.
    start = ctypes.c_void_p.from_address(world.exception).value
    size = ctypes.c_int32.from_address(world.exception + ctypes.sizeof(ctypes.c_void_p)).value
    try:
        texts = [
            arg
            for _, arg, _ in pickletools.genops(ctypes.string_at(start or 0, size))
            if isinstance(arg, str)
        ]
    except ValueError:
        return ""
    if len(texts) < 2 or texts[1] == "Exception":
        return ""
    return f"{texts[1]}: {texts[2]}" if texts[2:] and not texts[2].startswith("task") else texts[1]

"""Runs numba's type inference and lowering on routines, and stops before LLVM optimises.

Left alone, numba optimises and assembles each function again inside each of its callers. Here
a routine yields bare LLVM IR, and the linker does that work once.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import bytecode, compiler, errors, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates
from numba.core.typing.typeof import typeof_impl
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from codegen.native.backend import operations, straight
from codegen.native.backend.kinds import FunctionType, Native, StructType
from codegen.native.memory import Overlay
from codegen.native.routine import ByType, General, Primitive, Routine, Straight


class Unit:
    """Stands in for numba's code library: it only collects IR and what that calls."""

    def __init__(self) -> None:
        self.modules: list[str] = []
        self.needs: list[Any] = []
        self.descriptor: Any = None
        self.recorded_timings = None
        self._reload_init: set[Any] = set()

    @property
    def codegen(self) -> Any:
        return cpu_target.target_context.codegen()

    def create_ir_module(self, name: str) -> ir.Module:
        return self.codegen._create_empty_module(name)

    def add_ir_module(self, module: ir.Module) -> None:
        self.modules.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        self.needs.append(library)


class _Pipeline(compiler.CompilerBase):
    """Only the passes that routines need: they have no closures, generators or numpy arrays."""

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("routine")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
        ):
            manager.add_pass(step, step.name())
        manager.finalize()
        return [manager]


class _GeneralPipeline(compiler.CompilerBase):
    """numba's own, less the passes that write in closures and overloads.

    Those end by removing what they take for dead code. That includes a store to an array which a
    call has returned, since they do not know what it is a view of, and operations that could raise.
    """

    def typing(self) -> PassManager:
        manager = compiler.DefaultPassBuilder.define_untyped_pipeline(self.state)
        manager.passes = [
            each for each in manager.passes if each[0] is not untyped_passes.InlineClosureLikes
        ]
        manager.add_pass(typed_passes.NopythonTypeInference, "types")
        manager.finalize()
        return manager

    def define_pipelines(self) -> list[PassManager]:
        manager = self.typing()
        for step in (
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
        ):
            manager.add_pass(step, step.name())
        manager.finalize()
        return [manager]


def _flags(is_general: bool) -> compiler.Flags:
    flags = compiler.Flags()
    flags.nrt = flags.boundscheck = is_general
    flags.error_model = "python" if is_general else "numpy"
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    return flags


def lower(routine: Routine, args: tuple[types.Type, ...]) -> Unit:
    """LLVM IR for a routine with these argument types. It is kept with the routine."""
    units: dict[Any, Unit] = routine.__dict__.setdefault("units", {})
    if args not in units:
        is_general, unit = isinstance(routine, General), Unit()
        contexts = cpu_target.typing_context, cpu_target.target_context
        pipeline = _GeneralPipeline if is_general else _Pipeline
        result = compiler.compile_extra(
            *contexts, routine.function, args, None, _flags(is_general), {}, unit, pipeline
        )
        unit.descriptor = result.fndesc
        units[args] = unit
    return units[args]


def local_types(function: Any, struct: type) -> dict[str, types.Type | None]:
    """The type that holds all values of each local, or None, in a function of one struct."""
    context, flags = cpu_target.typing_context, _flags(is_general=True)
    args = (StructType(1, struct),)
    pipeline = _GeneralPipeline(context, cpu_target.target_context, None, args, None, flags, {})
    pipeline.state.func_id = bytecode.FunctionIdentity.from_function(function)
    untyped_passes.ExtractByteCode().run_pass(pipeline.state)
    with global_compiler_lock, ConfigStack().enter(flags):
        pipeline.typing().run(pipeline.state)
    versions: dict[str, list[types.Type]] = {}
    for name, kind in pipeline.state.typemap.items():
        if kind != types.undefined and not name.startswith(("$", "arg.")):
            versions.setdefault(name.partition(".")[0], []).append(types.unliteral(kind))
    return {name: context.unify_types(*kinds) for name, kinds in versions.items()}


def _match(key: Any, args: tuple[types.Type, ...]) -> operations.Match:
    if isinstance(key, ByType):
        classes = {types.Array: np.ndarray, types.BaseTuple: tuple, types.List: list}
        kind = getattr(args[1], "instance_class", None) or next(
            (plain for own, plain in classes.items() if isinstance(args[1], own)), None
        )
        if kind not in key.choices and None not in key.choices:
            return None
        key = key.choose(kind)
    if isinstance(key, type) and issubclass(key, Overlay):
        return operations.overlay(key, *args)
    if isinstance(key, Straight):
        return straight.match(key, *args)
    if isinstance(key, Primitive) or not isinstance(key, Routine):
        return operations.RULES[key](*args)
    unit = lower(key, tuple(map(types.unliteral, args)))
    signature = unit.descriptor.restype(*unit.descriptor.argtypes)

    def emit(context: Any, builder: Any, *values: ir.Value) -> Any:
        context.add_linking_libs([unit])
        return context.call_internal(builder, unit.descriptor, signature, values)

    return signature, emit


def _emitter(key: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        match = _match(key, signature.args)
        assert match, "typing accepted these arguments"
        return match[1](context, builder, *values)

    return emit


class RoutineType(types.Callable, types.Dummy):
    def __init__(self, routine: Any) -> None:
        self.routine = routine
        super().__init__(f"routine({getattr(routine, 'function', routine).__name__})")

    @property
    def key(self) -> Any:
        return id(self.routine)

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        if keywords:
            raise errors.TypingError(f"{self} takes positional arguments only")
        match = _match(self.routine, args)
        return match[0] if match else None

    def get_call_signatures(self) -> Any:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return self.routine


register_model(RoutineType)(models.OpaqueModel)


@typeof_impl.register(Routine)
@typeof_impl.register(type(Overlay))
def _typeof_routine(routine: Any, _: Any) -> RoutineType:
    return routine_type(routine)


@functools.cache
def routine_type(routine: Any) -> RoutineType:
    lower_builtin(routine, types.VarArg(types.Any))(_emitter(routine))
    return RoutineType(routine)


def _register_operator(key: Any) -> None:
    class Template(templates.AbstractTemplate):
        prefer_literal = True

        def generic(self, args: Any, keywords: Any) -> Any:
            match = any(isinstance(arg, Native) for arg in args) and _match(key, args)
            return match[0] if match else None

    templates.infer_global(key)(Template)
    lower_builtin(key, Native, types.VarArg(types.Any))(_emitter(key))


for _key in operations.RULES:
    if not isinstance(_key, Routine):
        _register_operator(_key)


@templates.infer_getattr
class _StructFields(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:
        return operations.field_type(struct, name)


lower_getattr_generic(StructType)(operations.get_field)
lower_setattr_generic(StructType)(operations.set_field)
lower_builtin(FunctionType, FunctionType, types.VarArg(types.Any))(operations.call_entry)

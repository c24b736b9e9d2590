"""Joins the IR of routines, gives each entry a C signature, and makes one object file."""

import typing
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from codegen.native import memory
from codegen.native.backend import frontend
from codegen.native.backend.kinds import SPAN, numba_type
from codegen.native.backend.vector import INDEX, WORD
from codegen.native.routine import General
from codegen.native.target import Target

_GUARD = """
define linkonce_odr void @"{name}_if_any"(i8* %count) alwaysinline {{
  %is_none = icmp eq i8* %count, null
  br i1 %is_none, label %done, label %counted
counted:
  call void @"{name}"(i8* %count)
  br label %done
done:
  ret void
}}
"""


def install_numba_helpers() -> None:
    """Register the C functions that numba's own code calls."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()
        rtsys.initialize(cpu_target.target_context)


def object_code(routines: Sequence[Any], width: int, target: Target) -> tuple[list[str], bytes]:
    """The symbols that the code imports, and the code. Routine i is the symbol ``entry_i``."""
    with global_compiler_lock:
        module, machine = _optimised(routines, width, target)
        declared = [f.name for f in module.functions if f.is_declaration]
        imports = [name for name in declared if not name.startswith("llvm.")]
        return imports, machine.emit_object(module)


def assembly(routines: Sequence[Any], width: int, target: Target) -> str:
    with global_compiler_lock:
        module, machine = _optimised(routines, width, target)
        return str(machine.emit_assembly(module))


def _optimised(
    routines: Sequence[Any], width: int, target: Target
) -> tuple[llvm.ModuleRef, llvm.TargetMachine]:
    root = frontend.Unit()
    entries = root.create_ir_module("entries")
    for number, routine in enumerate(routines):
        hints = typing.get_type_hints(routine.function, include_extras=True)
        hints.pop("return", None)
        args = tuple(numba_type(memory.classify(hint), width) for hint in hints.values())
        root.needs.append(frontend.lower(routine, args))
        _add_entry(
            entries, f"entry_{number}", root.needs[-1].descriptor, isinstance(routine, General)
        )
    root.add_ir_module(entries)

    module = _linked(root)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith("entry_"):
            value.linkage = "internal"
    machine = target.machine()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    if width > 1 and not target.has("avx512f"):
        # LLVM would make a masked store of a blend and a store, which takes many times as long.
        module = llvm.parse_assembly(str(module).replace(" store <", " store volatile <"))
    return module, machine


def _guard_counts(text: str) -> str:
    """Most arrays are views with no reference count, and this way their calls fold away."""
    for name in ("NRT_incref", "NRT_decref"):
        call = f'call void @"{name}"('
        if call in text:
            text = text.replace(call, f'call void @"{name}_if_any"(') + _GUARD.format(name=name)
    return text


def _linked(root: frontend.Unit) -> llvm.ModuleRef:
    parts: list[llvm.ModuleRef] = []
    libraries: list[llvm.ModuleRef] = []
    seen, waiting = set(), [root]
    while waiting:
        unit = waiting.pop()
        if unit in seen:
            continue
        seen.add(unit)
        if isinstance(unit, frontend.Unit):
            parts += (llvm.parse_assembly(_guard_counts(text)) for text in unit.modules)
            waiting += unit.needs
        else:
            libraries.append(unit._get_module_for_linking().clone())
    # numba's own go last: LLVM drops those of their functions that nothing has called for yet.
    for part in parts[1:] + libraries:
        parts[0].link_in(part)
    return parts[0]


def _add_entry(module: ir.Module, name: str, descriptor: Any, is_general: bool) -> None:
    context = cpu_target.target_context
    kinds = [context.get_value_type(arg) for arg in descriptor.argtypes]
    flat = [part for kind in kinds for part in (kind.elements if kind == SPAN else [kind])]
    entry = ir.Function(module, ir.FunctionType(INDEX, flat), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    incoming, values = iter(entry.args), []
    for kind in kinds:
        value = next(incoming)
        if kind == SPAN:
            value = builder.insert_value(SPAN(ir.Undefined), value, 0)
            value = builder.insert_value(value, next(incoming), 1)
        values.append(value)
    callee = context.declare_function(module, descriptor)
    status, _ = context.call_conv.call_function(
        builder, callee, descriptor.restype, descriptor.argtypes, values
    )
    struct = descriptor.argtypes[0]
    if is_general and (field := memory.layout(struct.detail, struct.width)[0].get("exception")):
        # Its caller deals with failure, and is left the address of numba's record of it.
        word = builder.gep(builder.bitcast(values[0], WORD.as_pointer()), [WORD(field.word)])
        with builder.if_then(status.is_user_exc, likely=False):
            builder.store(builder.ptrtoint(status.excinfoptr, WORD), word)
        builder.ret(INDEX(0))
    else:
        builder.ret(builder.zext(status.is_error, INDEX))

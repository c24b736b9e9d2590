"""One function for one tree of structs: its routines linked, its constants put in, all inlined.

The structs and their small buffers are copied to the stack for the time of the call. LLVM then
sees that nothing else leads to them, folds sizes and flags, and keeps values in registers. No
arithmetic is reordered or fused, so the results have the bits of the general code.
"""

import functools
import os
import re
from collections.abc import Iterator

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock

from codegen.native.backend import linker
from codegen.native.memory import Field
from codegen.native.picture import Fact, Picture, fields_of
from codegen.native.target import Target

# `operations` gives each load of a field the names of its class and itself.
_READ = re.compile(r'^( *)(%"read\.(\w+\.\w+)[^"]*") = (load .*?)(?:, !invariant\.load .*)?$', re.M)
_MEMCPY = "declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"
_SPAN = "{ptr, i64}"


def object_code(picture: Picture, target: Target) -> tuple[list[str], bytes]:
    """The symbols that the code imports, and the code, whose one entry is ``entry_0``."""
    facts = {
        f"{type(struct).__name__}.{name}": (fields_of(struct)[name], fact)
        for struct, own in zip(picture.structs, picture.facts, strict=True)
        for name, fact in own.items()
    }
    with global_compiler_lock:
        edit = functools.partial(_with_facts, facts)
        module = linker.linked(picture.routines, picture.width, "routine", edit)
        module.link_in(llvm.parse_assembly(_frame(picture, facts)))
        for function in module.functions:
            is_ours = not (function.is_declaration or function.name.startswith(("lanes.", "entry")))
            if is_ours:
                function.add_function_attribute("alwaysinline")
        return linker.finished(module, picture.width, target, is_special=True)


def _with_facts(facts: dict[str, tuple[Field, Fact]], text: str) -> str:
    declared = set()

    def replaced(read: re.Match[str]) -> str:
        indent, name, key, load = read.groups()
        if key not in facts:
            return read[0]
        field, fact = facts[key]
        if field.kind == "int" and fact.number is not None:
            return f"{indent}{name} = add i64 0, {fact.number}"
        if field.kind == "function" and fact != Fact():
            if not fact.is_unset and f'@"routine_{fact.inner}"(' not in text:
                declared.add(f'declare i32 @"routine_{fact.inner}"()')
            pointer = "null" if fact.is_unset else f'@"routine_{fact.inner}"'
            return f"{indent}{name} = bitcast ptr {pointer} to ptr"
        if fact.table:
            declared.add(f'@"table.{key}" = external constant i8')
            return f'{indent}{name} = insertvalue {_SPAN} {{ptr @"table.{key}", i64 0}}, i64 {fact.number}, 1'
        if fact.number is not None:
            span = f'{name[:-1]}.span"'
            return f"{indent}{span} = {load}\n{indent}{name} = insertvalue {_SPAN} {span}, i64 {fact.number}, 1"
        # The load is not invariant here, since it is from a copy that has just been made.
        return f"{indent}{name} = {load}"

    return "\n".join([_READ.sub(replaced, text), *sorted(declared)])


def _frame(picture: Picture, facts: dict[str, tuple[Field, Fact]]) -> str:
    tables = [
        f'@"table.{key}" = constant [{len(fact.table) // 8} x i64] [{_words(fact.table)}]'
        for key, (_, fact) in facts.items()
        if fact.table
    ]
    before, after = [], []
    for number, (start, end) in enumerate(picture.buffers):
        before.append(f"%buffer{number} = alloca [{end - start} x i8], align 64")
    for number, struct in enumerate(picture.structs):
        size = vars(struct)["_floats"].nbytes
        before.append(f"%copy{number} = alloca [{size} x i8], align 64")
    for loads, stores in _copying(picture):
        before += loads
        after += stores
    body = [*before, "%status = call i32 @routine_0(ptr %copy0)", *after, "ret i32 %status"]
    head = [*tables, _MEMCPY, "declare i32 @routine_0(ptr)", "define i32 @entry_0(ptr %real0) {"]
    return "\n".join([*head, *body, "}"])


def _words(table: bytes) -> str:
    return ", ".join(f"i64 {word}" for word in memoryview(table).cast("q"))


def _copying(picture: Picture) -> Iterator[tuple[list[str], list[str]]]:
    """For each field, the instructions that copy it to the stack and those that copy it back."""
    width, structs, buffers = picture.width, {0}, set()
    wide = {"lanes": "double", "mask": "i64"}
    types = {"int": "i64", "float": "double", "function": "ptr", "struct": "ptr"}
    types |= {kind: f"<{width} x {each}>" if width > 1 else each for kind, each in wide.items()}
    for number, (struct, facts) in enumerate(zip(picture.structs, picture.facts, strict=True)):
        for name, (kind, _, word) in fields_of(struct).items():
            fact, own, held = facts[name], f"%{name}.{number}", types.get(kind, _SPAN)
            if kind in ("int", "function") and fact != Fact() or fact.table:
                continue
            loads = [
                f"{own}.from = getelementptr i64, ptr %real{number}, i64 {word}",
                f"{own}.to = getelementptr i64, ptr %copy{number}, i64 {word}",
                f"{own} = load {held}, ptr {own}.from, align 8",
                f"store {held} {own}, ptr {own}.to, align 8",
            ]
            stores = []
            if kind in ("int", "float", *wide):
                stores.append(f"{own}.new = load {held}, ptr {own}.to, align 8")
                stores.append(f"store {held} {own}.new, ptr {own}.from, align 8")
            elif kind == "struct" and fact.inner is not None:
                loads.append(f"store ptr %copy{fact.inner}, ptr {own}.to")
                if fact.inner not in structs:
                    structs.add(fact.inner)
                    loads.append(f"%real{fact.inner} = bitcast ptr {own} to ptr")
            elif kind == "rows" and fact.inner is not None:
                buffer, (start, end) = f"%buffer{fact.inner}", picture.buffers[fact.inner]
                loads.append(f"{own}.rows = getelementptr i8, ptr {buffer}, i64 {fact.offset}")
                loads.append(f"store ptr {own}.rows, ptr {own}.to")
                if fact.inner not in buffers:
                    buffers.add(fact.inner)
                    loads.append(f"{own}.data = extractvalue {_SPAN} {own}, 0")
                    loads.append(f"{own}.start = getelementptr i8, ptr {own}.data, i64 {-fact.offset}")
                    loads.append(_copy(buffer, f"{own}.start", end - start))
                    stores.append(_copy(f"{own}.start", buffer, end - start))
            yield loads, stores


def _copy(target: str, source: str, size: int) -> str:
    return f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {size}, i1 false)"

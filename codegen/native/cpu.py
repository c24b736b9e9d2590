"""The CPU that code is compiled for."""

import functools
import os

import llvmlite.binding as llvm


@functools.cache
def name_and_features() -> tuple[str, str]:
    """The host's CPU, unless numba's own variables name another."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_host_cpu_name(), features


def sweep_width() -> int:
    """Lanes in a sweep: four registers' worth, which hides the latency of each instruction."""
    features = name_and_features()[1].split(",")
    if "+avx512f" in features:
        return 32
    return 16 if "+avx" in features else 8


def target_machine() -> llvm.TargetMachine:
    name, features = name_and_features()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(
        cpu=name,
        features=features,
        opt=2,
        reloc="static" if target.name.startswith("x86") else "default",
        codemodel="jitdefault",
        jit=True,
    )


def checks_bounds() -> bool:
    """Whether every index in compiled code is checked, as numba's own variable asks."""
    return os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")

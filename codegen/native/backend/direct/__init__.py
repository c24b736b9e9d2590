"""From a function's syntax tree straight to LLVM IR, with numba's types and its code for each call.

numba's own passes, from bytecode to lowering, take several times as long and write much more IR.
"""

"""Spells out a function's operations as calls of `codegen.native.python`, for numba to compile.

In the result each number of the user's is a `Number`, which knows its class. It becomes a plain
one where it goes to numpy or to the engine, and what comes back from there is given a class.
"""

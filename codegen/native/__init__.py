"""The small language that compiled code is written in, and its way to machine code.

Every function in it is also plain Python for one lane, which is how ``jit=False`` runs.
Nothing here imports sympy, and numba is imported only when something must be compiled.
"""

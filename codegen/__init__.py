"""Equations to numba source to cached machine code. Private to symsim; it knows no block."""

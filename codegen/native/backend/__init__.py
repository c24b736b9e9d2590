"""Teaches numba about lanes and shared memory. All use of numba's private parts is in here."""

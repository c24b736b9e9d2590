"""Python's and numpy's meaning of numbers and their operations, where numba's is another."""

"""Stand-ins for the parts of numpy that numba lacks, leaves unchecked or gets wrong.

`FUNCTIONS` is keyed by spelling, and `METHODS` by the name of an array's method. A list that is
written out as an argument is to be passed as a tuple, whose items may differ in type.
"""

from codegen.native.python.arrays import (
    algebra,
    creating,
    elementwise,
    indexing,
    iterating,
    joining,
    reducing,
    shaping,
)
from codegen.native.python.arrays.tables import FUNCTIONS, METHODS, from_numba

__all__ = ["FUNCTIONS", "METHODS", "REFUSED", "from_numba"]

# Importing these has filled the tables.
del algebra, creating, elementwise, indexing, iterating, joining, reducing, shaping

_RAW_MEMORY = "It reaches memory without checks. Use indices and slices."

REFUSED = {
    "np.lib.stride_tricks.as_strided": _RAW_MEMORY,
    ".ctypes": _RAW_MEMORY,
}

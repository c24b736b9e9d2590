"""The product of a constant matrix and rows of lanes."""

from codegen.native.lanes import multiply_add
from codegen.native.memory import Floats, Ints, Rows, strips
from codegen.native.routine import compiled

BLOCK_ROWS = 32  # The widest strip, so that the numbers are read in the order in which they lie.


@compiled
def multiply(numbers: Floats, indices: Ints, table: int, blocks: int, work: Rows) -> None:
    """The matrix is in dense blocks, stored by columns. Each sum runs from left to right.

    From `table` on, `indices` has five entries for each block: its numbers of rows and columns,
    and where its numbers, the list of its operands' rows, and its results begin.
    """
    for block in range(blocks):
        at = table + 5 * block
        rows, columns, first = indices[at], indices[at + 1], indices[at + 2]
        operands, results = indices[at + 3], indices[at + 4]
        for i in strips(rows):
            total = numbers[first + i] * work[indices[operands]]
            for k in range(1, columns):
                operand = work[indices[operands + k]]
                total = multiply_add(numbers[first + k * rows + i], operand, total)
            work[results + i] = total

"""Task code as instructions that `runtime.sharing.lanes` runs for many runs at once.

`walking` goes through a task's code and all that it calls. What is the same in every run it works
out on the spot, and for the rest `numbers` adds instructions, which `assembly` tidies.

The instructions must give the very bits that the task's own machine code does. Code for which
that is not sure is unsuited, and then all the model's tasks run in their worlds. So do those of
a batch in which a value makes it unsure, or would raise an error.
"""

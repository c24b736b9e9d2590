"""The engine: the same machine code for every model, which it calls through pointers."""

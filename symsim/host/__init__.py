"""Gives the engine its code, its memory, its settings and its parameters."""

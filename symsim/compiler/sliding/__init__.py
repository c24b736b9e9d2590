"""Sliding along switches: the equations that hold while both sides of a switch point at it."""

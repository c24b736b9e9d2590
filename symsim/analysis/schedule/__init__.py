"""Turns tasks whose schedule repeats into clocks and held variables. `folding` is the way in."""

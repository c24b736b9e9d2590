"""Clocks, crossings, peaks and delays, and the instants at which they act."""

"""Derivatives of a run's signals and metrics by its parameters."""

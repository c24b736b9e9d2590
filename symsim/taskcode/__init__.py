"""Reads and checks the functions that users give as tasks and components."""

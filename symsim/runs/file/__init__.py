"""A paused run as a file. docs/formats.md describes it."""

"""A model as a file. docs/formats.md describes it."""

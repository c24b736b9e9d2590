"""Models, runs and results as files. docs/formats.md describes them."""

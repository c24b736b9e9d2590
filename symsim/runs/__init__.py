"""Single runs, and runs that pause."""

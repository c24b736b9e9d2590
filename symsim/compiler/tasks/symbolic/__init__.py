"""Runs the code of a task on symbols. `trace.job_of` is the way in, and `job` has the result."""

"""Many runs: their design, where they are computed, and where their results go."""

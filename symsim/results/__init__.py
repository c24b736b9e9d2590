"""What runs and sweeps give, as plain data."""

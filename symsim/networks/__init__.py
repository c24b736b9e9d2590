"""Networks that kernels and blocks send messages over."""

"""Real-time kernels. Each lane has a `World` of its own, which runs on integer time."""

"""Kernels, components and networks, as users declare them."""

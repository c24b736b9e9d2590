"""Scalar terms, their derivatives, and source code for them."""

"""Equations as users read them."""

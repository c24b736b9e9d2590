"""Networks, as users declare them."""

BROADCAST = 0

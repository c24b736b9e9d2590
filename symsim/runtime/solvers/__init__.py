"""The methods that advance the continuous states, and the control of their steps."""

"""Worst-case response times of tasks and CAN frames."""

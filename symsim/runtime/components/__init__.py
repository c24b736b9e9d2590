"""Discrete-event components. Each has a task for its code, which no scheduler ever sees."""

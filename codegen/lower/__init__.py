"""Generator functions as state machines whose locals live in plain memory."""

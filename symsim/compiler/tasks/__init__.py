"""Turns checked task code into state machines whose locals live in plain memory."""

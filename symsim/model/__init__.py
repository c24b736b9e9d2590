"""What the user declares: blocks, ports, parameters, events and metrics."""

"""Questions about a model, answered from its equations."""

"""From a model to equations, and from equations to a plan and its source."""

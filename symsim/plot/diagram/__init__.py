"""A model as a block diagram: what it shows, where that goes, and how it is drawn."""

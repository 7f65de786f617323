"""Building, saving and running engines."""

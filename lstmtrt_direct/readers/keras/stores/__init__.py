"""Where weights are kept, and how each finds its layer."""

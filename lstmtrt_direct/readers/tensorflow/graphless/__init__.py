"""A checkpoint with no graph: the recurrent stack, from the names and shapes of its variables."""

"""What a graph does with strings and lookup tables, none of which enters an engine."""

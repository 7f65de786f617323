"""While loops: their bodies, and those that run cells over a sequence."""

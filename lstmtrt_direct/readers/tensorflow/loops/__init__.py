"""While loops: those that run built-in cells become Recurrent nodes, and all others Scan nodes."""

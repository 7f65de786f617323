"""Reads a Python or TorchScript loop over a dynamic axis as one Scan node, wherever that is exact.

The loop's own code runs, first for step 0 and then for a step whose index is a symbol. `slots` sees all that the code
can reach, so `rolling` can tell by induction that every later step does the same, and `cutting` makes the node. Where
that cannot be shown, `attempts` reads the model again with that loop unrolled, which fixes its axis.
"""

"""Explains a mismatch by making known porting mistakes in the reference until its outputs are the expected ones."""

"""Finds and parses the files of a TensorFlow model."""

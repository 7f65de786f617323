"""Finds and parses the files of a TensorFlow 1 model."""

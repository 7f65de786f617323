"""Joins models into one that decodes."""

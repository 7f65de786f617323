"""Runs one set of inputs through several runners, and measures how and where their outputs differ."""

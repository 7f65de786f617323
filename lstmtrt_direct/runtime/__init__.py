"""Loads plans and runs them. It needs no reader, pass or emitter."""

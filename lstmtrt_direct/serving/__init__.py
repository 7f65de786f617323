"""Triton Inference Server: writes its model repositories, and runs inside its Python backend."""

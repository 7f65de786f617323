"""Finds TensorRT and CUDA on this machine, and keeps their caches."""

"""Persistent CUDA kernels that run a whole recurrent layer in one launch."""

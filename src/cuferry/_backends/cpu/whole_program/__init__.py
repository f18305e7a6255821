"""Builds whole CUDA programs with nvcc, for our runtime library in place of NVIDIA's."""

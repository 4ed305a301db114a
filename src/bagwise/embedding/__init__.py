"""From bags to vectors and kernels."""

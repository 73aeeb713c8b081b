"""Denoising the planes of a stack with one another's help."""

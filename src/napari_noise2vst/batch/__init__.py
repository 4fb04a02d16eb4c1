"""Denoising many files in one go."""

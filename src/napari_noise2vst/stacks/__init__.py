"""Whole images: their axes, their planes, and their files."""

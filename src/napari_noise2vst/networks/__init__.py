"""Frozen Gaussian denoisers behind one contract."""

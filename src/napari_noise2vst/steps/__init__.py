"""The arithmetic from a raw pixel to its result. `pipeline.py` has the order."""

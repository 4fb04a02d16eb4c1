"""Measuring: from regions to numbers and traces, with errors from the noise model."""

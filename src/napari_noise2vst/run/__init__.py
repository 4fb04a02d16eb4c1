"""Scheduling: windows, threads and dask."""

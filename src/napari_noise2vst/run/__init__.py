"""One image: cutting the work into windows, executing them, and the report."""

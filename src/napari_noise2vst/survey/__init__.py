"""What is decided once for each frame: its noise level, shift and brightness."""

"""What the noise is like: its variance, its spectrum, and the pixels that it does not describe."""

"""The kinds of shapes that are tested in the raw data, and given back if they are plain."""

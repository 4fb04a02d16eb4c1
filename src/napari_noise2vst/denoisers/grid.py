"""The geometry that tiles must respect, known without loading a network."""

GRID = 8  # Sides are padded to a multiple of this, and tiles start on one.
# No block of the grid depends on input farther outside it than this.
REACH = {"builtin": 48, "ffdnet": 32, "drunet": 192}

"""The variance-stabilising transform: estimating, fitting and applying it."""

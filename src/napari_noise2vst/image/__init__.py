"""The stack, the meaning of its axes, and what is known of it."""

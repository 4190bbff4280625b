"""A stateful stream processor that lives inside a Python process."""

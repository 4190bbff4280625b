"""Event time, and the keyed steps other than windows and joins that use it."""

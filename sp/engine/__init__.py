"""Runs a graph, one batch at a time. Start at `loop.py` and `commit.py`."""

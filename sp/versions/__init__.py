"""Immutable versions of a pipeline's source, and the stages that they are promoted to."""

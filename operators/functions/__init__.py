"""The steps that call a user's function."""

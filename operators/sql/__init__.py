"""The SQL expression language: parsed to a tree, then compiled to Polars."""

"""Windows. A step says which rows belong together, and its contents what is kept of them."""

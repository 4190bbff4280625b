"""Running statistics, for each key and across batches."""

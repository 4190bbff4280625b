"""One run over several processes: a driver, and workers on Ray that each run the same engine."""

"""sp beside its peers: python3 scripts/dev.py bench."""

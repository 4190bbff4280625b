"""JSON, CSV and msgpack: cutting bytes into records, decoding them and encoding them."""

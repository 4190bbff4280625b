"""Steps of two streams. The left one stands before `|`, and the right one is an argument."""

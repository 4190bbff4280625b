"""Starting runs, finding the live ones, and the handle that users hold."""

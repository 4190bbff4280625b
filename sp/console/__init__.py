"""The console: a page that shows a pipeline, and the answers that it asks for."""

"""Give each image one of several classes."""

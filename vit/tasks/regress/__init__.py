"""Give each image a number."""

"""Give each image any number of tags."""

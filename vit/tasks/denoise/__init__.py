"""Remove Gaussian noise from images. It needs no labels."""

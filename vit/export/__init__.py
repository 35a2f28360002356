"""The way out: a model for programs that have nothing of this package."""

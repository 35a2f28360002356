"""The weights that a trial starts from, if it does not start from scratch."""

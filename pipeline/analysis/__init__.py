"""Answers drawn from a search's record: the verdict and the report."""

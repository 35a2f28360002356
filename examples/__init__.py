"""Experiments on the same engine. docs/experiments.md has their results."""

"""Runs trials on Ray: its start and end, Tune's hooks, and the workers."""

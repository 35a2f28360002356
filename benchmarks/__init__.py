"""Ours beside the peers, measured in one run. docs/performance.md has the commands."""

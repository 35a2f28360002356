"""This process and its machine: limits, signals, children and imports."""

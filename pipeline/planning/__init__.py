"""Defaults, time and the plan, as pure functions: nothing here reads a clock or a file."""

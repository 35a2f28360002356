"""Runs trials. Stages know only `interface.py`; the rest is Ray."""

"""Runs the stages of a search on Ray Tune, with Optuna proposing and ASHA stopping."""

"""Mirrors the journal into MLflow."""

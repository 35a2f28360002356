"""The arithmetic of training one configuration."""

"""The ways to send a search to a cluster."""

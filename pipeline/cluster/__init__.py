"""What a search needs on several nodes, and the ways to send it there."""

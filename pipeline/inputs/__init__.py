"""What a command reads before it plans: its data, a starting model, and other searches."""

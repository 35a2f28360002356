"""How many trials share one device."""

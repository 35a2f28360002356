"""How one configuration is trained, and how many share a device."""

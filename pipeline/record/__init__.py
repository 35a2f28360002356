"""A search's folder: its plan, its journal, and the results derived from them."""

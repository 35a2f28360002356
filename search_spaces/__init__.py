"""What may vary in a search: the YAML schema, sampling and the shipped presets."""

from search_spaces.schema import PRESETS, read_space
from search_spaces.space import Space

__all__ = ["PRESETS", "Space", "read_space"]

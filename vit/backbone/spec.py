"""Starting weights as a job names them. No torch."""

import hashlib
import os
from pathlib import Path

from vit.model_config import ModelConfig
from vit.params import Architecture, Settings
from vit.shapes import Normalisation, Shape

# Saved weights fit only a model that agrees with them in these
WEIGHT_SHAPING = Architecture.model_fields.keys() - {"dropout", "attn_dropout", "drop_path"}


class Backbone(Settings):
    name: str  # for people; the hash identifies it
    sha256: str  # of its file
    normalisation: Normalisation | None  # that it goes on with; None takes the data's

    @classmethod
    def of(cls, file: Path, shape: Shape) -> "Backbone":
        """A saved model, for images of `shape`. Between grey and colour its own does not apply."""
        config = ModelConfig.read(file)
        normalisation = config.normalisation if config.shape[2] == shape[2] else None
        return cls(
            name=os.fsencode(file).decode(errors="replace"),
            sha256=file_hash(file),
            normalisation=normalisation,
        )


def file_hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

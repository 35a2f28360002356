"""Starting weights as a job names them. No torch."""

import hashlib
from pathlib import Path

from vit.params import Architecture, Settings
from vit.shapes import Normalisation

# Saved weights fit only a model that agrees with them in these
WEIGHT_SHAPING = Architecture.model_fields.keys() - {"dropout", "attn_dropout", "drop_path"}
INIT_FILE = "init.safetensors"


class Backbone(Settings):
    name: str  # for people; the hash identifies it
    sha256: str  # of the file that it came from
    normalisation: Normalisation | None  # that it goes on with; None takes the data's
    file: str = INIT_FILE  # its copy in the search's folder, which every node can see
    licence: str | None = None


def file_hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

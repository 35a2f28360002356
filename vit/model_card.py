"""All that prediction needs besides the weights: a model file's `card` metadata. No torch."""

import json
from pathlib import Path
from typing import Self

from pydantic import ValidationError
from safetensors import SafetensorError

from vit.errors import InputError
from vit.params import Params, Settings, Shape
from vit.tensor_files import read_metadata

MODEL_FILE = "model.safetensors"


class ModelCard(Settings):
    params: Params
    shape: Shape
    classes: tuple[str, ...]  # none for a denoiser
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def read(cls, path: Path | str) -> Self:
        try:
            return cls.model_validate_json(read_metadata(path).get("card", ""))
        except (SafetensorError, ValidationError):
            raise InputError(f"{path} is damaged, or is not a model of vit-search.") from None


def has_validation_score(path: Path) -> bool:
    """A model that has none was trained on its validation images too."""
    last_epoch = json.loads(read_metadata(path)["history"])[-1]
    return any(name.startswith("val_") for name in last_epoch)


def find_model(path: Path) -> Path:
    """Given the file, its folder, or a search's folder."""
    for candidate in (path / "best" / MODEL_FILE, path / MODEL_FILE, path):
        if candidate.is_file() and candidate.suffix == ".safetensors":
            return candidate
    raise InputError(f"{path} holds no best/{MODEL_FILE}. Give the folder of a finished search.")

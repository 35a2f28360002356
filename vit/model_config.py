"""All that prediction needs besides the weights. It is in a model file's metadata. No torch."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError
from safetensors import SafetensorError

from vit.errors import InputError
from vit.params import Params, Settings
from vit.shapes import Head, Normalisation, PixelRange, Shape
from vit.tasks import load_spec
from vit.tasks.calibration import Calibration
from vit.tensor_files import read_metadata

MODEL_FILE, CONFIG_KEY = "model.safetensors", "card"


class ModelConfig(Settings):
    params: Params
    shape: Shape
    classes: tuple[str, ...]  # none without labels
    mean: tuple[float, ...]
    std: tuple[float, ...]
    # A model's file travels without its folder, so no upgrade reaches one that names no task.
    task: str = Field(default_factory=lambda known: "classify" if known["classes"] else "denoise")
    pixel_range: PixelRange | None = None  # for files that are deeper than 8 bits
    calibration: Calibration = Calibration()
    is_whole: bool = True  # if not, its file holds only what trained, and its backbone the rest

    @classmethod
    def read(cls, path: Path | str) -> Self:
        try:
            return cls.model_validate_json(read_metadata(path).get(CONFIG_KEY, ""))
        except SafetensorError, ValidationError:
            raise InputError(f"{path} is damaged, or is not a model of vit-search.") from None

    @property
    def head(self) -> Head:
        return load_spec(self.task).head(self.shape, self.classes)

    def for_users(self) -> dict[str, Any]:
        """What a program must know to feed the model, and to read its answers."""
        facts = self.model_dump(mode="json", include={"task", "classes", "shape", "pixel_range"})
        return facts | {"thresholds": list(self.calibration.thresholds)}

    @property
    def normalisation(self) -> Normalisation:
        return Normalisation(self.mean, self.std)


def find_model(path: Path) -> Path:
    """Given the file, its folder, or a search's folder."""
    for candidate in (path / "best" / MODEL_FILE, path / MODEL_FILE, path):
        if candidate.is_file() and candidate.suffix == ".safetensors":
            return candidate
    raise InputError(f"{path} holds no best/{MODEL_FILE}. Give the folder of a finished search.")

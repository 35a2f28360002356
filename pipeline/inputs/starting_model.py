"""A search's model that another starts from. No image that it has seen may score the new one."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.record.folder import Folder
from pipeline.record.record import read_hashes
from pipeline.wording import counted
from vit.data import Dataset
from vit.data.dataset import Indices
from vit.engine.protocol import read_history
from vit.errors import InputError
from vit.model_config import ModelConfig


@dataclass(frozen=True)
class StartingModel:
    seen: np.ndarray  # hashes of the images that it has trained on

    @classmethod
    def of(cls, files: list[Path], data: Dataset) -> "StartingModel":
        """Of several, what any has seen."""
        return cls(np.concatenate([_seen_hashes(file, data) for file in files]))

    def has_seen_validation(self, data: Dataset) -> bool:
        """Whether too few validation images are left to go by."""
        return self._has_seen(data, data.val).mean() > 0.5

    def without_seen(self, data: Dataset) -> Dataset:
        """`data` without the held-out images that it has seen, and with notes on what changes."""
        val, test = (rows[~self._has_seen(data, rows)] for rows in (data.val, data.test))
        notes = list(data.notes)
        if not len(test):
            raise InputError(
                "The starting model has trained on all of the test images, so nothing could score "
                "the new one. Give --data with a test split of other images."
            )
        if self.has_seen_validation(data):
            val = data.val
            notes.append(
                "The starting model may have trained on the validation images. So they join the "
                "training images, and only the test split is scored."
            )
        for name, kept, given in (("validation", val, data.val), ("test", test, data.test)):
            if count := len(given) - len(kept):
                images = counted(count, f"{name} image")
                notes.append(f"Left out {images} that the starting model has trained on.")
        return replace(data, val=val, test=test, notes=tuple(notes))

    def _has_seen(self, data: Dataset, rows: Indices) -> np.ndarray:
        """Or any other image of their groups."""
        return np.isin(data.groups[rows], data.groups[np.isin(data.hashes, self.seen).any(1)])


def _seen_hashes(model: Path, data: Dataset) -> np.ndarray:
    # A model with no validation score was trained on its validation images too.
    is_refit = not any(name.startswith("val_") for name in read_history(model)[-1].scores)
    for home in map(Folder, model.resolve().parents[:3]):
        if home.hashes.exists():
            hashes = read_hashes(home)
            return np.union1d(hashes["train"], hashes["val"]) if is_refit else hashes["train"]
    # With no record, the same classes, one in common or none at all are a sign of the same data.
    classes = ModelConfig.read(model).classes
    is_related = classes == data.classes or not set(classes).isdisjoint(data.classes)
    return data.hashes[data.val if is_refit and is_related else data.val[:0]].ravel()

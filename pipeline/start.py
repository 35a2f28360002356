"""The saved model of `train --init`. An image that it has trained on cannot score what follows."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.record.folder import Folder
from pipeline.wording import counted
from vit.data import Dataset
from vit.data.dataset import Indices
from vit.errors import InputError
from vit.model_card import ModelCard, has_validation_score


@dataclass(frozen=True)
class Start:
    model: Path
    seen: np.ndarray  # hashes of the images that it has trained on

    @classmethod
    def of(cls, model: Path, data: Dataset) -> "Start":
        classes, is_final = ModelCard.read(model).classes, not has_validation_score(model)
        homes = (Folder(path) for path in model.resolve().parents[:3])
        if home := next((folder for folder in homes if folder.hashes.exists()), None):
            return cls(model, home.read_hashes(with_validation=is_final))
        # With no record, a class in common is a sign of the same data. Denoisers have no classes.
        is_related = classes == data.classes or not set(classes).isdisjoint(data.classes)
        suspects = data.val if is_final and is_related else data.val[:0]
        return cls(model, data.hashes[suspects].ravel())

    def spoils_validation(self, data: Dataset) -> bool:
        """Whether too few validation images are left to go by."""
        return self._has_seen(data, data.val).mean() > 0.5

    def fair(self, data: Dataset) -> Dataset:
        """`data` without the held-out images that it has seen, and with notes on what changes."""
        val, test = (rows[~self._has_seen(data, rows)] for rows in (data.val, data.test))
        notes = list(data.notes)
        if not len(test):
            raise InputError(
                "The --init model has trained on all of the test images, so nothing could score "
                "the new one. Give --data with a test split of other images."
            )
        if self.spoils_validation(data):
            val = data.val
            notes.append(
                "The --init model may have trained on the validation images. So they join the "
                "training images, and only the test split is scored."
            )
        for name, kept, given in (("validation", val, data.val), ("test", test, data.test)):
            if count := len(given) - len(kept):
                images = counted(count, f"{name} image")
                notes.append(f"Left out {images} that the --init model has trained on.")
        return replace(data, val=val, test=test, notes=tuple(notes))

    def with_its_normalisation(self, data: Dataset) -> Dataset:
        """A denoiser's is fixed, since its noise and its error are measured in it."""
        card = ModelCard.read(self.model)
        if not (data.classes and card.shape[2] == data.shape[2]):
            return data
        return replace(data, mean=card.mean, std=card.std)

    def _has_seen(self, data: Dataset, rows: Indices) -> np.ndarray:
        return np.logical_or(*np.isin(data.hashes[rows], self.seen).T)

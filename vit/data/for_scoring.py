"""New images for a trained model to be scored on: in its shape, and numbered by its classes."""

from dataclasses import replace

import numpy as np

from vit.data.cache import Entry
from vit.data.dataset import Dataset
from vit.data.labels import UNLABELLED
from vit.data.loading import as_dataset, find_entry, grouping
from vit.data.source import Options, some
from vit.errors import InputError


def load_for_scoring(source: str, options: Options) -> Dataset:
    """Every image that can be scored is in `test`, whatever split the source gives it.

    `train` holds the same rows, so a baseline is the best fixed answer for these very images.
    """
    entry = find_entry(source, replace(options, group=grouping(source, options.group)))
    if options.model_classes:
        entry = _renumbered(source, entry, list(options.model_classes))
    rows = np.flatnonzero(entry.rows["stratum"] != UNLABELLED)
    return as_dataset(source, entry, rows, rows[:0], rows, may_copy=False)


def _renumbered(source: str, entry: Entry, classes: list[str]) -> Entry:
    numbers = {name: number for number, name in enumerate(classes)}
    places = np.array([numbers.get(name, UNLABELLED) for name in entry.classes])
    is_known, notes = places != UNLABELLED, list(entry.notes)
    unknown = [name for name in entry.classes if name not in numbers]
    spellings = {name.casefold(): name for name in classes}
    if not is_known.any():
        raise InputError(
            f"{source} has the labels {some(unknown)}, but the model knows {some(classes)}. "
            "Give the images the model's labels."
        )
    if twin := next((name for name in unknown if name.casefold() in spellings), None):
        raise InputError(
            f"{source} has the label {twin!r}, and the model {spellings[twin.casefold()]!r}. "
            "Spell it as the model does."
        )

    rows = entry.rows.copy()
    if entry.task == "multilabel":
        labels = np.zeros((len(rows), len(classes)), np.uint8)
        labels[:, places[is_known]] = entry.labels[:, is_known]
        if unknown:
            notes.append(f"The model lacks these tags, so they are not scored: {some(unknown)}.")
    else:
        labels = rows["stratum"] = places[entry.labels]
        if count := np.sum(labels == UNLABELLED):
            notes.append(
                f"Left out {count:,} images of classes that the model lacks, and would get wrong: "
                f"{some(unknown)}."
            )
    return replace(entry, classes=classes, labels=labels, rows=rows, notes=notes)

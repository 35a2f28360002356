"""Labelled images on which finished searches are scored, less those that any has learned from."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pipeline.inputs.loading import load_data
from pipeline.options import ReadingOptions
from pipeline.record.record import Record, read_hashes
from pipeline.wording import counted
from vit.data import Dataset
from vit.data.for_scoring import load_for_scoring
from vit.data.loading import grouping
from vit.data.near_copies import near_copy_groups, thumbnail
from vit.data.source import NO_GROUPS, NoSuchColumn, NoSuchGroups, NoTable, Options
from vit.errors import InputError
from vit.model_config import ModelConfig, find_model

GROUPED = 0.8  # groups an image, below which they matter to an interval


@dataclass(frozen=True)
class NewImages:
    """All have the same test rows, each at its own model's size."""

    for_each: list[Dataset]
    seen: int  # that were left out
    leaks: np.ndarray  # for each test image, whether it is a near-copy of one that was learned
    notes: list[str]


def read_new_images(records: list[Record], source: str, flags: ReadingOptions) -> NewImages:
    if len({record.plan.data.task for record in records}) > 1:
        raise InputError("These searches have different tasks. Evaluate each by itself.")
    sets = [_read(record, source, flags) for record in records]
    if len({data.names for data in sets}) > 1:
        raise InputError("These searches read the data differently. Name its --label-column.")
    notes = list(dict.fromkeys(note for data in sets for note in data.notes))
    rows = sets[0].test
    for data in sets[1:]:  # a model may lack a class
        rows = np.intersect1d(rows, data.test)
    if len({_targets(data, rows) for data in sets}) > 1:
        raise InputError("These searches predict different things. Evaluate each by itself.")

    is_seen = np.zeros(len(rows), bool)
    for record, data in zip(records, sets, strict=True):
        if record.folder.hashes.exists():
            learned = np.concatenate(list(read_hashes(record.folder).values()))
            is_seen |= np.isin(data.hashes[rows], learned).any(1)
        else:
            notes.append(
                f"{record.folder.hashes} is missing, so training images would pass as new."
            )
    if is_seen.all():
        raise InputError(
            f"{source} has no image to score: a search has trained or validated on all "
            f"{len(rows):,}. Give new ones."
        )
    if seen := int(is_seen.sum()):
        notes.append(
            f"Left out {counted(seen, 'further image')} that a search trained or validated on."
        )

    new = rows[~is_seen]
    leaks = np.isin(sets[0].groups[new], sets[0].groups[rows[is_seen]])
    for record, data in zip(records, sets, strict=True):
        searched = record.plan.source
        if grouping(searched.data, flags.group or searched.group) == NO_GROUPS:
            continue
        if own := _own_data(record):
            leaks |= _are_near_copies(data, new, own)
        else:
            notes.append(
                f"The data of {record.folder.shown} has moved or changed, so only exact copies of "
                "its images were recognised."
            )
    if _had_groups(records[0]) and len(np.unique(sets[0].groups[new])) == len(new):
        notes.append(
            "The search's images came in groups, and these show none. If some are of one object "
            "or patient, give --group, or the interval is too narrow."
        )
    sets = [replace(data, train=new, test=new, groups=sets[0].groups) for data in sets]
    return NewImages(sets, seen, leaks, notes)


def _had_groups(record: Record) -> bool:
    standing = summary.standing if (summary := record.summary()) else None
    return bool(standing and standing.groups < GROUPED * standing.images)


def _targets(data: Dataset, rows: np.ndarray) -> tuple[object, ...]:
    """Without labels, the images themselves are the targets."""
    texts = data.label_texts(data.labels[rows])
    return tuple(texts) if any(texts) else data.shape


def _read(record: Record, source: str, flags: ReadingOptions) -> Dataset:
    """With the search's own columns and groups, if the new images have them."""
    config, plan = ModelConfig.read(find_model(record.folder.path)), record.plan
    options = Options(
        task=plan.task.reads,
        pixel_range=config.pixel_range or "type",
        model_shape=config.shape,
        model_classes=config.classes,
        **flags.model_dump(include=set(ReadingOptions.model_fields)),
    )
    own = plan.source
    columns = replace(
        options,
        label_column=flags.label_column or own.label_column,
        image_column=flags.image_column or own.image_column,
    )
    try:
        return _grouped(source, columns, own.group)
    except (NoTable, NoSuchColumn) as error:
        # Another column's classes are checked against the model's. Its numbers could be anything.
        if isinstance(error, NoSuchColumn) and not (config.classes or flags.label_column):
            raise InputError(
                f"The search took its numbers from the column {own.label_column!r}. Say with "
                f"--label-column which one holds them here. {error}"
            ) from None
        return _grouped(source, options, own.group)


def _grouped(source: str, options: Options, searched: str | None) -> Dataset:
    try:
        return load_for_scoring(source, replace(options, group=options.group or searched))
    except NoSuchGroups:
        data = load_for_scoring(source, options)  # which raises again if the user named them
        note = f"The search's --group {searched} does not fit these images, so it is not used."
        return replace(data, notes=(*data.notes, note))


def _own_data(record: Record) -> Dataset | None:
    plan = record.plan
    source = plan.source.replace(data=record.locations().data_from(record.folder.path))
    for for_backbone in (bool(plan.backbones), not plan.backbones):  # a program may load either
        with suppress(InputError):
            data = load_data(source, for_backbone, stored=plan)
            if data.fingerprint == plan.data.fingerprint:
                return data
    return None


def _are_near_copies(data: Dataset, rows: np.ndarray, own: Dataset) -> np.ndarray:
    """Of any image that trained or validated."""
    thumbnails = [thumbnail(data.images[row]) for row in rows]
    thumbnails += (thumbnail(own.images[row]) for row in np.concatenate([own.train, own.val]))
    groups = near_copy_groups(np.stack(thumbnails))
    return np.isin(groups[: len(rows)], groups[len(rows) :])

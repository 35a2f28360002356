"""The class in the file's name, as in `cat.17.jpg` or `great_dane_3.png`."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from vit.data.files import SUFFIXES
from vit.data.formats.masks import refuse_masks
from vit.data.labels import refuse_twins
from vit.data.source import SPLIT_WORDS, Part, Source, Split, some, split_named, with_training

NAME = re.compile(r"(\D*[^\W\d_])[\s._(-]*\d+\)?")
# What cameras and programs begin a name with
NO_CLASS = re.compile(
    r"im(g|age)?|dsc.?|pxl|p|photo|pic(ture)?|scan|frame|screenshot|gopr|dji", re.I
)
FEWEST_A_CLASS = 3  # in the median


def read(source: Source) -> list[Part]:
    """Nothing, unless the names of all training images are of that kind."""
    images = [file for file in source.files if file.suffix.lower() in SUFFIXES]
    refuse_masks(source.path, images)
    depth, by_split = len(source.path.parts), defaultdict(list)
    splits = with_training({file: split_named(" ".join(file.parts[depth:-1])) for file in images})
    for file, split in splits.items():
        by_split[split].append(file)
    counts = Counter(map(_class_of, by_split[Split.TRAIN]))
    if None in counts or len(counts) < 2 or median(counts.values()) < FEWEST_A_CLASS:
        return []
    refuse_twins(str(source.path), filter(None, counts))
    example = by_split[Split.TRAIN][0]
    source.notes.append(
        f"The classes were taken from the files' names: {example.name} is {_class_of(example)!r}."
    )
    if strays := by_split.pop(None, None):
        source.notes.append(f"Left out images in no split's folder: {some(strays, most=3)}.")
    return [
        Part(origin=str(source.path), images=files, labels=[*map(_class_of, files)], split=split)
        for split, files in by_split.items()
        if split is not None
    ]


def _class_of(file: Path) -> str | None:
    match = NAME.fullmatch(file.stem)
    if not match or NO_CLASS.fullmatch(match[1]) or match[1].lower() in SPLIT_WORDS:
        return None
    return match[1]

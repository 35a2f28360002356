"""Which of a table's columns hold the images, the labels, the splits and the groups."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vit.data.label_kinds import is_list
from vit.data.source import NO_GROUPS, Label, NoSuchColumn, Options, Split, some, split_named
from vit.errors import InputError

USUAL_NAMES = {
    "image": {"image", "img", "file", "filename", "file_name", "file name", "path"},
    "label": {"label", "labels", "class", "class_name", "category", "target", "tags"},
}
ROW_NUMBER = re.compile(r"id|index|unnamed: \d+", re.I)
# From the coarsest to the finest
GROUPED = "patient|subject|person|participant|individual|animal|group|case|lesion|slide|video"
GROUP_NAME = re.compile(rf"patient|({GROUPED})[ _-]?(id|no|nr|number)", re.I)
YES, NO = {"1", "True", "true", "TRUE"}, {"0", "False", "false", "FALSE", None}


class Labels(NamedTuple):
    heading: str
    cells: Sequence[Label]
    classes: Sequence[str] = ()  # if each has a column


@dataclass(frozen=True)
class Columns:
    """Of a table in any format."""

    origin: str
    names: Sequence[str]
    cells: Callable[[str], Sequence[Label]]
    options: Options

    def choose(self, role: str, fitting: Sequence[str], asked: str | None) -> str:
        """The one asked for; else, of those that could be it, the only or the usually named one."""
        flag, listed = f"--{role}-column", some(map(repr, self.names), most=20)
        if asked is not None:
            if asked in fitting:
                return asked
            problem = f"does not hold {role}s" if asked in self.names else "is not there"
            raise NoSuchColumn(
                f"{self.origin}: the {flag} {asked!r} {problem}. Choose from {listed}."
            )
        usual = [name for name in fitting if name.lower() in USUAL_NAMES[role]]
        if len(candidates := usual or fitting) == 1:
            return candidates[0]
        if not candidates:
            raise InputError(f"{self.origin} has no column of {role}s among {listed}. Add one.")
        mend = f"Name the column with {flag}."
        if role == "label":
            examples = (f"{name} holds {self.cells(name)[0]!r}" for name in candidates)
            mend += (
                f" ({some(examples, '; ', most=8)}.) If it holds numbers, also give "
                "--task classify or --task regress. For columns of 0 and 1, name them all, with "
                "commas between."
            )
        raise InputError(
            f"{self.origin}: the {role}s could be in any of "
            f"{some(map(repr, candidates), most=20)}. {mend}"
        )

    def labels(self, fitting: Sequence[str]) -> Labels:
        asked = self.options.label_column
        if asked and asked not in self.names and "," in asked:
            return self._one_hot(
                [self.choose("label", fitting, n.strip()) for n in asked.split(",")]
            )
        if not asked and not USUAL_NAMES["label"].intersection(map(str.lower, fitting)):
            fitting = [name for name in fitting if not self._is_bookkeeping(name)] or fitting
            flags = [name for name in fitting if set(self.cells(name)) <= YES | NO]
            others = [name for name in fitting if name not in flags]
            if len(flags) > 1 and not others:
                return self._one_hot(flags)
            if len(others) == 1 and self._holds_lists(others[0]):
                fitting = others  # the same tags, written out
        name = self.choose("label", fitting, asked)
        return Labels(name, self.cells(name))

    def group_column(self, fitting: Sequence[str], label: str | None) -> str | None:
        """Of several that are named like one, the coarsest: patients, not lesions."""
        if asked := self.options.group:
            return asked if asked in fitting and asked != NO_GROUPS else None
        named = [name for name in fitting if name != label and GROUP_NAME.fullmatch(name)]
        return min(named, key=lambda name: GROUPED.find(name[:4].lower()), default=None)

    def groups(self, name: str | None) -> list[str | None] | None:
        return [str(cell) if cell else None for cell in self.cells(name)] if name else None

    def _is_bookkeeping(self, name: str) -> bool:
        return name == self.options.group or bool(
            ROW_NUMBER.fullmatch(name) or GROUP_NAME.fullmatch(name)
        )

    def _holds_lists(self, name: str) -> bool:
        return all(isinstance(cell, tuple) or is_list(cell) for cell in self.cells(name) if cell)

    def _one_hot(self, names: list[str]) -> Labels:
        for name in names:
            if odd := set(self.cells(name)) - YES - NO:
                raise InputError(
                    f"{self.origin}: {name!r} holds {odd.pop()!r}. Several columns of labels must "
                    "hold only 0 and 1."
                )
        cells = [
            tuple(name for name, cell in zip(names, row, strict=True) if cell in YES)
            if any(row)
            else None
            for row in zip(*map(self.cells, names), strict=True)
        ]
        return Labels(",".join(names), cells, names)


def split_column(columns: Sequence[str]) -> str | None:
    return next((name for name in columns if name.lower() in ("split", "set", "subset")), None)


def splits_of(origin: str, values: Iterable[object]) -> list[Split]:
    splits = []
    for value in values:
        if (split := split_named(str(value))) is None:
            raise InputError(
                f"{origin} has the split {value!r}. Write train, val or test, or rename the column."
            )
        splits.append(split)
    return splits

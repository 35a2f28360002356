"""Which of a table's columns hold the images, the labels and the splits."""

from collections.abc import Iterable, Sequence

from vit.data.source import Split, some, split_named
from vit.errors import InputError

USUAL_NAMES = {
    "image": {"image", "img", "file", "filename", "file_name", "file name", "path"},
    "label": {"label", "labels", "class", "class_name", "category", "target"},
}


def choose_column(
    role: str, origin: str, columns: Sequence[str], fitting: Sequence[str], asked: str | None
) -> str:
    """The column asked for; else, of those that could be it, the only or the usually named one."""
    flag, listed = f"--{role}-column", some(map(repr, columns), most=20)
    if asked is not None:
        if asked in fitting:
            return asked
        problem = f"does not hold {role}s" if asked in columns else "is not there"
        raise InputError(f"{origin}: the {flag} {asked!r} {problem}. Choose from {listed}.")
    usual = [name for name in fitting if name.lower() in USUAL_NAMES[role]]
    if len(candidates := usual or fitting) == 1:
        return candidates[0]
    if candidates:
        raise InputError(
            f"{origin}: the {role}s could be in any of {some(map(repr, candidates), most=20)}. "
            f"Name the column with {flag}."
        )
    raise InputError(f"{origin} has no column of {role}s among {listed}. Add one.")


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

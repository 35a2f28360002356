"""Numbers and names as the terminal, the report and MLflow all put them."""

import math
import os
import re

TRIAL_NAMES = (
    "A name such as t06 p4 d2 zero 0.1 stands for trial 6, with patches of 4 pixels, 2 blocks, and "
    "the drop type zero at a chance of 0.1. Names that begin with p are probes (frozen backbones "
    "of width w), c repeats for the verdict, and f the final model."
)


def duration(seconds: float) -> str:
    return f"{int(seconds // 60)}:{int(seconds % 60):02}"


def about(seconds: float) -> str:
    """Rounded up, and as --time takes it."""
    return f"about {math.ceil(seconds / 60)}m"


def short_name(backbone: str) -> str:
    """Such as `small_dinov2`, for a table."""
    return re.sub(
        r"^vit_|_patch\d+|_\d{3}$", "", backbone.rstrip("/").rpartition("/")[2].partition(".")[0]
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def schedule(epochs: int, epoch_size: int | None) -> str:
    """Such as `27 epochs`, or `3 epochs on a sample of 1,400 images each`."""
    sample = f" on a sample of {counted(epoch_size, 'image')}" if epoch_size else ""
    return counted(epochs, "epoch") + sample + (" each" if sample and epochs > 1 else "")


def flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell such as `=cmd()` as a formula. A number is safe."""
    is_formula = cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula and not re.fullmatch(r"-[\d.]+(e[+-]?\d+)?", cell) else cell


def printable(file_name: str) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(file_name).decode(errors="replace")

"""The data sets that --data knows by name."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vit.data.cache import cache_folder
from vit.data.labels import label_names
from vit.data.source import Part, Reader, Source, Split
from vit.errors import InputError


@dataclass(frozen=True)
class NamedSet:
    read: Reader
    mirror_safe: bool


def read_digits(source: Source) -> list[Part]:
    from sklearn.datasets import load_digits  # takes a second, so only when not yet cached

    digits = load_digits()
    images = np.rint(digits.images * (255 / 16)).astype(np.uint8)[..., None]
    labels = label_names(digits.target.tolist(), "digits")
    return [Part(origin="digits", images=images, labels=labels, split=Split.TRAIN)]


def draw_lines(source: Source) -> list[Part]:
    """Noisy 32x32 images of one horizontal or vertical line, 2 px thick."""
    side, splits = 32, [Split.TRAIN] * 3_000 + [Split.TEST] * 1_000
    random = np.random.RandomState(0)  # unlike Generator's, its stream is the same in every NumPy
    offset = np.arange(side) - random.randint(side - 1, size=(len(splits), 1))  # (N, side)
    lines = np.repeat(((offset == 0) | (offset == 1))[:, :, None], side, axis=2)  # (N, H, W)
    lines[1::2] = lines[1::2].transpose(0, 2, 1).copy()
    brightness = 0.2 + 0.6 * lines + random.normal(0, 0.15, lines.shape)
    images = np.rint(255 * brightness.clip(0, 1)).astype(np.uint8)[..., None]
    labels = ["horizontal", "vertical"] * (len(splits) // 2)
    return [Part(origin="lines", images=images, labels=labels, split=splits)]


def fetch(source: Source) -> list[Part]:
    """One of torchvision's sets, through a child process that alone pays for importing torch."""
    name, downloads = source.path.name, cache_folder() / "downloads"
    script = Path(__file__).with_name("torchvision_export.py")
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        exported = Path(scratch) / "set.npz"
        if subprocess.run([sys.executable, "-P", script, name, downloads, exported]).returncode:
            reason = exported.with_suffix(".txt")
            raise InputError(
                f"Cannot fetch {name}: {reason.read_text() if reason.exists() else 'it stopped'}. "
                f"Check the network, put torchvision's files for it in {downloads}, "
                "or point --data at a copy of the images."
            )
        with np.load(exported) as arrays:
            classes = arrays["classes"].tolist()
            return [
                Part(
                    origin=name,
                    images=arrays[f"x_{key}"],
                    labels=label_names(arrays[f"y_{key}"].tolist(), name, classes),
                    split=split,
                    classes=classes,
                )
                for key, split in (("train", Split.TRAIN), ("test", Split.TEST))
            ]


NAMED_SETS = {
    "digits": NamedSet(read_digits, mirror_safe=False),
    "lines": NamedSet(draw_lines, mirror_safe=True),
    "cifar10": NamedSet(fetch, mirror_safe=True),
    "cifar100": NamedSet(fetch, mirror_safe=True),
    "mnist": NamedSet(fetch, mirror_safe=False),
    "fashion-mnist": NamedSet(fetch, mirror_safe=True),
    "svhn": NamedSet(fetch, mirror_safe=False),
}

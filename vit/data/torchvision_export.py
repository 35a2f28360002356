"""A script that saves one of torchvision's sets as npz: NAME DOWNLOAD_FOLDER OUTPUT.npz

If it fails, it leaves the reason in OUTPUT.txt, since its streams carry the download's progress.
"""

import socket
import sys
from pathlib import Path

import numpy as np


def export(name: str, downloads: Path, output: Path) -> None:
    from torchvision import datasets

    arrays = {}
    for split in ("train", "test"):
        if name == "svhn":
            data = datasets.SVHN(downloads, split=split, download=True)
            images, labels, classes = data.data.transpose(0, 2, 3, 1), data.labels, range(10)
        else:
            kind = {
                "cifar10": datasets.CIFAR10,
                "cifar100": datasets.CIFAR100,
                "mnist": datasets.MNIST,
                "fashion-mnist": datasets.FashionMNIST,
            }[name]
            data = kind(downloads, train=split == "train", download=True)
            images, labels = np.asarray(data.data), data.targets
            classes = range(10) if name == "mnist" else data.classes  # not "0 - zero"
        arrays[f"x_{split}"] = images.reshape(*images.shape[:3], -1)  # (N, H, W, C)
        arrays[f"y_{split}"] = np.asarray(labels)
    np.savez(output, classes=[str(label) for label in classes], **arrays)


if __name__ == "__main__":
    socket.setdefaulttimeout(30)  # torchvision sets none, and would hang behind a silent firewall
    output = Path(sys.argv[3])
    try:
        export(sys.argv[1], Path(sys.argv[2]), output)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        output.with_suffix(".txt").write_text(" ".join(str(error).split()))
        sys.exit(1)

"""Defaults that follow from the data's size, the schedule's length and the device."""

import math
from typing import Any

from vit.cost import Cost
from vit.params import Params

WIDTHS = (256, 192, 128, 96, 64, 48, 32, 16)  # to fall back on when a model must be smaller


def suited_size(images: int, pixels: int, gpu: bool, affordable: float) -> dict[str, Any]:
    """Width and batch size for `images` of `pixels` each, with time to train on `affordable`."""
    useful = min(images, affordable / 10)  # those seen only a few times need no larger model
    if gpu:
        dim = 128 if useful < 5_000 else 192 if useful < 20_000 else 256
    else:
        dim = 64 if useful < 20_000 else 96
    largest = 128 if not gpu else 512 if pixels <= 64 * 64 else 256
    # 16 steps an epoch, and 1,000 in all: short schedules learn more from many small steps.
    wanted = min(images / 16, max(affordable / 1_000, 32), largest)
    return {"dim": dim, "batch_size": 2 ** int(math.log2(max(wanted, 8)))}


def suited_denoising(batch_size: int, pixels: int, gpu: bool) -> dict[str, Any]:
    """Every pixel is a target, so a step needs no more of them than it has at 32x32."""
    enough = 2 ** int(math.log2(max(batch_size * 32**2 / pixels, 32 if gpu else 4)))
    recipe = {"augment": "crop", "weight_decay": 0.05, "label_smoothing": 0.0}
    return recipe | {"batch_size": min(batch_size, enough)}


def suited_lanes(params: Params, cost: Cost, need: float = 0) -> int:
    """Trials that it takes to keep a large card busy, if each has room for its `need` of memory.

    Small steps leave more gaps to fill.
    """
    useful = 8 if cost.train_flops * params.batch_size < 2e11 else 4
    return min(useful, int(1 / max(need, 1e-6)))


def suited_threads(params: Params, cost: Cost, cores: int) -> int:
    """For a trial with the CPU to itself. Threads with little to do only wait for each other."""
    return max(min(cores, cost.train_flops * params.batch_size // 1_000_000_000), 1)


def suited_epochs(steps_an_epoch: int, gpu: bool) -> int:
    """For a search trial: enough steps to rank configurations, and no more than a CPU can bear."""
    steps, fewest, most = (1_000, 27, 90) if gpu else (300, 6, 27)
    return min(max(round(steps / steps_an_epoch), fewest), most)


def suited_regularisation(epochs: float, steps: int) -> dict[str, Any]:
    """Erasing, mixing and drop path slow learning down, so they grow with the passes over the data.

    Weight decay acts over a number of steps, so a longer schedule needs less of it.
    """
    length = min(max(math.log(max(epochs, 1) / 40, 10), 0), 1)  # 0 up to 40 epochs, 1 from 400
    return {
        "erase": round(0.25 * min(3 * length, 1), 2),
        "mix": round(length, 2),
        "drop_path": round(0.1 * max(2 * length - 1, 0), 2),
        "weight_decay": round(min(max(0.3 * (4_000 / max(steps, 1)) ** 0.25, 0.05), 0.3), 2),
    }

"""Does PatchDropout give a smoother loss, less overconfidence and more accuracy on `lines`?

python -m examples.lines [SEEDS]
"""

import sys
from dataclasses import replace

import numpy as np
import torch
from scipy.stats import ttest_rel

from examples.stepping import train_epochs
from search_spaces import read_space
from search_spaces.fitting import fit_space
from vit.data import load
from vit.device_data import DeviceData
from vit.memory import keep_freed_memory
from vit.training.backend import Backend
from vit.training.job import Job
from vit.training.trainer import Trainer

EPOCHS = 15


def run(job: Job, data: DeviceData, backend: Backend) -> dict[str, float]:
    trainer = Trainer(job, data, backend)
    losses = np.array(list(train_epochs(trainer)))  # (epochs, steps)
    clean, indices = next(replace(trainer.held_out("test"), batch_size=10**6).batches())
    stressed = data.stress.occlude_in_turn(clean, indices)  # both arms get every clean image right
    return {
        "mean change of the loss between steps": np.abs(np.diff(losses.flatten())).mean(),
        "training loss in the last epoch": losses[-1].mean(),
        **score(trainer, "clean", clean),
        **score(trainer, "stressed", stressed),
    }


@torch.no_grad()
def score(trainer: Trainer, name: str, pixels: torch.Tensor) -> dict[str, float]:
    logits, labels = (
        trainer.model.eval()(trainer.normalise(pixels)),
        trainer.held_out("test").labels,
    )
    confidence, predictions = logits.float().softmax(1).max(1)
    accuracy = 100 * float((predictions == labels).float().mean())
    return {
        f"{name}: accuracy, %": accuracy,
        f"{name}: confidence minus accuracy, points": 100 * float(confidence.mean()) - accuracy,
    }


if __name__ == "__main__":
    keep_freed_memory()
    dataset, backend = load("lines"), Backend.best(gpu=True)
    space = fit_space(read_space("lines"), dataset.shape, {}, [64])
    data, seeds = DeviceData(dataset, backend.device), int(sys.argv[1]) if sys.argv[1:] else 5

    def arm(drop_type: str) -> list[dict[str, float]]:
        params = space.params(space.nearest({"drop_type": drop_type}))
        job = Job(params=params, epochs=EPOCHS, task="classify", refit=True)  # on all 3,000 images
        return [run(job.replace(seed=seed), data, backend) for seed in range(seeds)]

    plain, dropping = arm("none"), arm("zero")
    print("| measure | none | zero 0.3 | 95% interval of the difference |\n|---|---|---|---|")
    for name in plain[0]:
        theirs, ours = ([each[name] for each in runs] for runs in (plain, dropping))
        low, high = ttest_rel(ours, theirs).confidence_interval()
        print(
            f"| {name} | {np.mean(theirs):.4g} | {np.mean(ours):.4g} | {low:+.3g} to {high:+.3g} |"
        )

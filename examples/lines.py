"""Does PatchDropout give a smoother loss, less overconfidence and more accuracy on `lines`?

python -m examples.lines [SEEDS]
"""

import sys

import numpy as np
import torch
from scipy.stats import ttest_rel

from examples.stepping import train_epochs
from search_spaces import read_space
from search_spaces.fitting import fit_space
from vit.data import load
from vit.memory import keep_freed_memory
from vit.training.device import Backend
from vit.training.feed import DeviceData
from vit.training.job import Job
from vit.training.trainer import Trainer

EPOCHS = 15


def run(job: Job, data: DeviceData, backend: Backend) -> dict[str, float]:
    trainer = Trainer(job, data, backend)
    losses = np.array(list(train_epochs(trainer)))  # (epochs, steps)
    clean, places = next(data.batches("test", len(data.test)))
    stressed = data.stress.occlude_in_turn(clean, places)  # both arms get every clean image right
    return {
        "mean change of the loss between steps": np.abs(np.diff(losses.flatten())).mean(),
        "training loss in the last epoch": losses[-1].mean(),
        **score(trainer, "clean", clean),
        **score(trainer, "stressed", stressed),
    }


@torch.no_grad()
def score(trainer: Trainer, name: str, pixels: torch.Tensor) -> dict[str, float]:
    data = trainer.data
    confidence, guesses = trainer.model.eval()(data.normalise(pixels)).float().softmax(1).max(1)
    accuracy = 100 * float((guesses == data.labels[data.test]).float().mean())
    return {
        f"{name}: accuracy, %": accuracy,
        f"{name}: confidence minus accuracy, points": 100 * float(confidence.mean()) - accuracy,
    }


if __name__ == "__main__":
    keep_freed_memory()
    dataset, backend = load("lines"), Backend.best(gpu=True)
    space = fit_space(read_space("lines"), dataset.shape, {}, fine=False)
    data, seeds = DeviceData(dataset, backend.device), int(sys.argv[1]) if sys.argv[1:] else 5

    def arm(drop_type: str) -> list[dict[str, float]]:
        params = space.params(space.nearest({"drop_type": drop_type}))
        jobs = (Job(params=params, epochs=EPOCHS, seed=seed, refit=True) for seed in range(seeds))
        return [run(job, data, backend) for job in jobs]  # with `refit`, all 3,000 images train

    plain, dropping = arm("none"), arm("zero")
    print("| measure | none | zero 0.3 | 95% interval of the difference |\n|---|---|---|---|")
    for name in plain[0]:
        theirs, ours = ([each[name] for each in runs] for runs in (plain, dropping))
        low, high = ttest_rel(ours, theirs).confidence_interval()
        print(
            f"| {name} | {np.mean(theirs):.4g} | {np.mean(ours):.4g} | {low:+.3g} to {high:+.3g} |"
        )

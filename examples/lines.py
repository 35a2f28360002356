"""Does PatchDropout give a smoother loss, less overconfidence and more accuracy on `lines`?

python -m examples.lines [SEEDS]
"""

import sys

import numpy as np
import torch
from scipy.stats import ttest_rel

from search_spaces import read_space
from search_spaces.fitting import fit_space
from vit.data import load
from vit.training.device import Backend
from vit.training.feed import DeviceData
from vit.training.job import Job
from vit.training.trainer import Trainer

EPOCHS = 15


def run(job: Job, data: DeviceData, backend: Backend) -> dict[str, float]:
    trainer, totals = Trainer(job, data, backend), [0.0]
    for epoch in range(1, EPOCHS + 1):
        trainer.draw_epoch(epoch)
        for _ in range(trainer.steps_an_epoch):
            trainer.step()
            totals.append(float(trainer.loss_sum))
    losses = np.diff(totals)
    with torch.no_grad():
        pixels, _ = next(data.batches("test", len(data.test)))
        confidence, guesses = trainer.model.eval()(data.normalise(pixels)).float().softmax(1).max(1)
    accuracy = float((guesses == data.labels[data.test]).float().mean())
    return {
        "test accuracy, %": 100 * accuracy,
        "confidence minus accuracy, points": 100 * (float(confidence.mean()) - accuracy),
        "mean change of the loss between steps": np.abs(np.diff(losses)).mean(),
        "training loss in the last epoch": losses[-trainer.steps_an_epoch :].mean(),
    }


if __name__ == "__main__":
    dataset, backend = load("lines"), Backend.best(gpu=True)
    space = fit_space(read_space("lines"), dataset.shape, {}, fine=False)
    data, seeds = DeviceData(dataset, backend.device), int(sys.argv[1]) if sys.argv[1:] else 5
    plain, dropping = (
        [
            # With `refit`, all 3,000 images train.
            run(Job(params=params, epochs=EPOCHS, seed=seed, refit=True), data, backend)
            for seed in range(seeds)
        ]
        for params in (
            space.params({**space.nearest({}), "drop_type": kind}) for kind in ("none", "zero")
        )
    )
    print("| measure | none | zero 0.3 | 95% interval of the difference |\n|---|---|---|---|")
    for name in plain[0]:
        theirs, ours = ([each[name] for each in arm] for arm in (plain, dropping))
        low, high = ttest_rel(ours, theirs).confidence_interval()
        print(
            f"| {name} | {np.mean(theirs):.4g} | {np.mean(ours):.4g} | {low:+.2g} to {high:+.2g} |"
        )
